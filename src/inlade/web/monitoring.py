"""The routes that load balancers and Prometheus call."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from inlade.web.access import Console, ViewerToken
from inlade.web.responses import json_response
from inlade.web.services.metrics import Metrics, is_healthy

router = APIRouter(tags=["monitoring"])


@router.get("/healthz", response_model=dict[str, str])
def health(console: Console) -> Response:
    """200 while the state database answers and the worker holds its lease, and else 503."""
    if not is_healthy(console):
        raise HTTPException(503, "The worker is starting, or has lost its lease.")
    return json_response({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(console: Console, _: ViewerToken) -> Response:
    encode, media_type = choose_encoder("text/plain")
    return Response(encode(Metrics(console)), media_type=media_type)
