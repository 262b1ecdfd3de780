"""The server that a user would write: a FastAPI handler around `recommend`, as `def` and as `async def`."""

import os
import warnings

from fastapi import FastAPI
from pydantic import BaseModel

import nextitem

warnings.simplefilter("ignore", nextitem.UnknownItemWarning)
model = nextitem.load(os.environ["MODEL"])
model.recommend(model.items[:1])
app = FastAPI()


class Query(BaseModel):
    items: list[str]
    k: int = 20


@app.post("/recommend")
def recommend(query: Query):
    return {"items": [entry._asdict() for entry in model.recommend(query.items, query.k)]}


@app.post("/recommend-async")
async def recommend_async(query: Query):
    return recommend(query)


@app.get("/health")
def health():
    return {}
