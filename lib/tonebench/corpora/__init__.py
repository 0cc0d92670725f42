"""Tables of labelled clips: finding, reading, auditing and splitting them.

`locate.load_corpus` turns a name, a folder or a table into a `Corpus`, and `audit.audit_corpus`
checks its audio and divides it into folds.

To add a published corpus:

1. Give it an entry in catalogue.toml.
2. Describe its file names in layouts.toml. If the names hold the labels, that is all.
3. If the labels are in tables of its own, write one function in readers.py and list it in
   `READERS`.
"""
