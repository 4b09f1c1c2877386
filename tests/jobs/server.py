"""A FastAPI server that keeps the features of each request. It listens on the socket `api`."""

import numpy
import uvicorn
from fastapi import FastAPI

app = FastAPI()
RECENT = {}


@app.get("/embed/{key}")
def embed(key: int):
    features = numpy.full((512, 512), float(key))
    RECENT[key] = features
    return {"mean": features.mean()}


uvicorn.run(app, uds="api", log_level="warning")
