"""`nextitem serve`: a saved model behind FastAPI and uvicorn."""
