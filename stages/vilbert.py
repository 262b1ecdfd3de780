"""Pretrain ViLBERT on the items' pictures and texts, and encode both."""

from nextitem.pipeline.runner import main

main("vilbert")
