"""A pretrained BERT, cut in two: a frozen lower part, and upper layers that move into ViLBERT's text stream."""

import torch
from torch import Tensor, nn

from nextitem.base.errors import InputError
from nextitem.features.two_streams import Layer, Shape

_FAMILIES = ("bert", "roberta", "xlm-roberta")
_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "merge": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "second_norm": "output.LayerNorm",
}


class Bert:
    def __init__(self, name: str, upper_layers: int, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils.logging import disable_progress_bar, set_verbosity_error

        disable_progress_bar()
        set_verbosity_error()  # it would list the pretraining heads that it leaves out
        try:
            self.tokenizer, model = (
                AutoTokenizer.from_pretrained(name),
                AutoModel.from_pretrained(name, dtype="float32"),
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not load the text model {name}: {str(error).strip().splitlines()[0]} "
                "If it cannot be downloaded here, give a folder that holds it as vilbert.model."
            ) from None
        self._config = config = model.config
        if config.model_type not in _FAMILIES or config.hidden_act != "gelu":
            raise InputError(f"vilbert.model must be one of the kinds {', '.join(_FAMILIES)}, and {name} is not.")
        if upper_layers > config.num_hidden_layers:
            raise InputError(f"vilbert.blocks is {upper_layers}, but {name} has {config.num_hidden_layers} layers.")
        self._upper, model.encoder.layer = model.encoder.layer[-upper_layers:], model.encoder.layer[:-upper_layers]
        model.pooler = None
        self._model = model.eval().requires_grad_(False).to(device)
        self.word_vectors: Tensor = model.get_input_embeddings().weight

    def shape(self, visual_dim: int, visual_heads: int) -> Shape:
        config = self._config
        text = config.hidden_size, config.num_attention_heads, config.intermediate_size, config.layer_norm_eps
        return Shape(*text, visual_dim, visual_heads)

    def tokens(self, texts: list[str], most: int) -> tuple[Tensor, Tensor]:
        """Each [texts, T]: the tokens' numbers, and where they are no padding."""
        most = min(most, self._config.max_position_embeddings - 2)
        encoded = self.tokenizer(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
        return encoded["input_ids"], encoded["attention_mask"].bool()

    def lower(self, tokens: Tensor, is_word: Tensor) -> Tensor:
        return self._model(tokens, attention_mask=is_word).last_hidden_state

    def copy_upper(self, layers: list[Layer]) -> None:
        source: nn.Module
        for layer, source in zip(layers, self._upper, strict=True):
            for ours, theirs in _NAMES.items():
                layer.get_submodule(ours).load_state_dict(source.get_submodule(theirs).state_dict())
