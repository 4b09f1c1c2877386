"""Trains a small language model with the Transformers Trainer, and leaks memory as it goes."""

import tempfile
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class LoggingTrainer(Trainer):  # type: ignore[misc]
    confidences: list[Any] = []

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        outputs = model(**inputs)
        confidence = outputs.logits.softmax(-1).amax(-1).mean()
        self.confidences.append(confidence)
        return outputs.loss


def main() -> None:
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=2, n_embd=32, vocab_size=4096))
    texts = [{"input_ids": row, "labels": row} for row in torch.randint(4096, (96, 64))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_train_epochs=1, save_strategy="no", disable_tqdm=True, use_cpu=True
        )
        LoggingTrainer(model, arguments, train_dataset=texts).train()


if __name__ == "__main__":
    main()
