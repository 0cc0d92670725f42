"""The kind `api:MODEL@URL`: a speech LLM behind an OpenAI-compatible endpoint."""

from dataclasses import replace

from tonebench.errors import InputError
from tonebench.models.chat import Chat
from tonebench.models.request_fields import RequestFields, read_dropped_fields, read_set_fields
from tonebench.systems.prompted import AT_ONCE, PROMPT, TOKENS, Prompted
from tonebench.systems.specification import EXPOSURE, Kind, Option, Specification

TIMEOUT = Option("timeout", float, 120.0, limits=(0.1, 3600), in_name=False)
RETRIES = Option("retries", int, 4, limits=(0, 20), in_name=False)
KEY_ENV = Option("key-env", str, "", in_name=False)  # the variable that holds the key
SET = Option("set", read_set_fields, None)  # fields to add to each request
DROP = Option("drop", read_dropped_fields, None)
ENDPOINT_OPTIONS = (TOKENS, replace(AT_ONCE, default=4), TIMEOUT, RETRIES, SET, DROP)

# For an endpoint that is no recogniser, such as a judge. An empty +key-env is the usual variable.
CHAT_OPTIONS = (*ENDPOINT_OPTIONS, replace(KEY_ENV, may_be_empty=True))


def open_endpoint(spec: Specification) -> Chat:
    """Return the client for a specification's MODEL@URL. It makes no request yet."""
    if not spec.endpoint:
        raise InputError("Write an endpoint as api:MODEL@URL, with a URL such as https://HOST/v1.")

    from tonebench.models.endpoint import Endpoint

    model, url = spec.endpoint
    set_fields = spec.value(SET)
    dropped = spec.value(DROP)
    fields = RequestFields(set_fields or {}, dropped or [])
    return Endpoint(model, url, spec.settings(ENDPOINT_OPTIONS), spec.value(KEY_ENV), fields)


def _build(spec: Specification) -> Prompted:
    method = f"{spec.title} through an endpoint"
    return Prompted(spec, open_endpoint(spec), method, ENDPOINT_OPTIONS, spec.exposure)


KIND = Kind(
    usage="api:MODEL@URL",
    description="a speech LLM behind an OpenAI-compatible endpoint, with the key in OPENAI_API_KEY",
    build=_build,
    options=(PROMPT, EXPOSURE, *ENDPOINT_OPTIONS, KEY_ENV),
)
