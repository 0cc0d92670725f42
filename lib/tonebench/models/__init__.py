"""Pretrained networks and endpoints, and the devices, batches and Dask workers that run them."""
