"""The routes."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from itertools import cycle
from threading import Event, Thread
from time import monotonic
from typing import Any, get_type_hints

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nextitem.base.errors import InputError
from nextitem.data.dates import date_text
from nextitem.serving.http import limits, schemas
from nextitem.serving.http.access import check_request
from nextitem.serving.http.batcher import Batcher, OverloadError
from nextitem.serving.http.metrics import Metrics
from nextitem.serving.http.served_model import Answer
from nextitem.serving.http.watcher import Watcher

_ANSWERS_BETWEEN_CLOSINGS = 100
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Problem, "description": meaning}
    for status, meaning in {
        401: "The token is missing or wrong.",
        403: "The server has no token, and the Host header does not name loopback.",
        413: f"The body has more than {limits.BODY_BYTES:,} bytes.",
        422: "The body has a fault, which `detail` names.",
        503: "The server is overloaded.",
    }.items()
}


def create_app(watcher: Watcher, metrics: Metrics, token: str | None, version: str, has_peers: bool = False) -> FastAPI:
    """Make one worker's application. It follows the model's folder for as long as it runs.

    Args:
        watcher: Has the model to serve.
        metrics: Where requests are counted.
        token: What a request must send, unless it asks for /health or for the documentation.
        version: nextitem's, for the OpenAPI document.
        has_peers: Whether other workers take connections from the same socket.
    """

    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        stop = Event()
        Thread(target=watcher.follow, args=[stop], daemon=True).start()
        yield
        stop.set()

    app = FastAPI(
        title="nextitem", version=version, lifespan=following, redoc_url=None, generate_unique_id_function=_name
    )
    # `check_request` does the checking. This only tells OpenAPI of the token.
    security = [Security(HTTPBearer(auto_error=False))] if token else []
    batcher = Batcher(lambda: watcher.model, metrics)
    route_class = _query_route(batcher, metrics, token, has_peers)
    queries = APIRouter(route_class=route_class, dependencies=security, responses=_REFUSALS)

    @queries.post("/recommend", response_model=schemas.ListAnswer)
    async def recommend(body: schemas.RecommendBody) -> Answer:
        """The best next items for a session, a user or both."""
        return await batcher.submit(body)

    @queries.post("/similar", response_model=schemas.ListAnswer)
    async def similar(body: schemas.SimilarBody) -> Answer:
        """The other items that the model puts first for someone who has seen this one alone."""
        return await batcher.submit(body.as_history())

    @queries.post("/explain", response_model=schemas.ExplainAnswer)
    async def explain(body: schemas.ExplainBody) -> Answer:
        """The best items, each with the evidence for it."""
        return await batcher.submit(body)

    app.router.routes += queries.routes

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers with 200 whenever there is a model to serve."""
        model = watcher.model
        last_time = model.recommender.trained.last_time
        return schemas.Health(
            status="stale" if watcher.is_stale else "ok",
            release=model.release,
            model=model.recommender.name,
            last_event=date_text(last_time),
        )

    @app.get("/metrics", name="metrics", response_class=Response, dependencies=security)
    async def prometheus(request: Request) -> Response:
        """Counts and timings, in Prometheus's text format."""
        check_request(request.headers, token)
        return Response(metrics.text(watcher.model, watcher.is_stale), media_type=CONTENT_TYPE_LATEST)

    return app


def _name(route: APIRoute) -> str:
    return route.name


def _query_route(batcher: Batcher, metrics: Metrics, token: str | None, has_peers: bool) -> type[APIRoute]:
    # A connection stays with the worker that accepted it, and one worker can accept a client's whole pool. So some
    # answers end their connection. Busy workers shed them sooner, and idle ones are first to accept the new ones.
    headers = cycle([None] * _ANSWERS_BETWEEN_CLOSINGS + [{"Connection": "close"}] * has_peers)

    class QueryRoute(APIRoute):
        """Goes from bytes to the endpoint's `body` and back directly.

        FastAPI's general way costs more than scoring does, and would parse a body before it could be refused.
        """

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            schema = get_type_hints(self.endpoint)["body"]

            async def handle(request: Request) -> Response:
                started = monotonic()
                status = 500
                try:
                    check_request(request.headers, token)
                    batcher.require_room()
                    answer = await self.endpoint(schema.parse(await _read(request)))
                    metrics.count_answer(answer)
                    status = 200
                    return _json(answer, status, next(headers))
                except HTTPException as error:
                    status = error.status_code
                    return _json({"detail": error.detail}, status, error.headers)
                except InputError as error:
                    status = 422
                    return _json({"detail": str(error)}, status)
                except OverloadError as error:
                    status = 503
                    return _json({"detail": str(error)}, status, {"Retry-After": "1"})
                finally:
                    metrics.count_request(self.path, status, monotonic() - started)

            return handle

    return QueryRoute


async def _read(request: Request) -> bytes:
    """The body. One that is too long is refused before the rest of it is read."""
    chunks = []
    size = 0
    if int(request.headers.get("content-length", 0)) <= limits.BODY_BYTES:
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                if size > limits.BODY_BYTES:
                    break
            else:
                return b"".join(chunks)
        except ClientDisconnect:
            raise HTTPException(400, "The connection was closed before the body was complete.") from None
    raise HTTPException(413, f"The body may have at most {limits.BODY_BYTES:,} bytes.")


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")
