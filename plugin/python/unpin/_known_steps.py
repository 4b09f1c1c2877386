"""The functions of libraries that run once in each step, by their modules and names."""

from __future__ import annotations

# The kinds of step, from the most telling down. core/launch/step_place.h has the same words.
OPTIMIZER, TRAINING, EVALUATION, REQUEST = "optimizer", "training", "evaluation", "request"
LOOP, INNER_LOOP = "loop", "inner-loop"
RANKS = {OPTIMIZER: 0, TRAINING: 1, EVALUATION: 2, REQUEST: 3, LOOP: 4, INNER_LOOP: 4}

# A process that runs this function only fetches batches for its parent, which makes the steps.
DATA_LOADER = "torch.utils.data._utils.worker", "_worker_loop"


class KnownStep:
    def __init__(self, kind: str, description: str, ends_it: bool = False) -> None:
        self.kind, self.description = kind, description
        self.ends_it = ends_it  # it is called once the step's work is done, and not before


def _request(server: str, ends_it: bool = False) -> KnownStep:
    return KnownStep(REQUEST, f"each request that {server} serves", ends_it)


def _lightning(package: str) -> dict[str, dict[str, KnownStep]]:
    return {
        f"{package}.loops.training_epoch_loop": {
            "advance": KnownStep(TRAINING, "each training batch of Lightning")
        },
        f"{package}.loops.evaluation_loop": {
            "_evaluation_step": KnownStep(EVALUATION, "each evaluation batch of Lightning")
        },
        f"{package}.loops.prediction_loop": {
            "_predict_step": KnownStep(EVALUATION, "each prediction batch of Lightning")
        },
    }


_TRAINER_EVALUATION = KnownStep(EVALUATION, "each evaluation batch of the Transformers Trainer")
_KERAS = {
    "on_train_batch_begin": KnownStep(TRAINING, "each training batch of Keras"),
    "on_test_batch_begin": KnownStep(EVALUATION, "each evaluation batch of Keras"),
    "on_predict_batch_begin": KnownStep(EVALUATION, "each prediction batch of Keras"),
}

KNOWN_STEPS: dict[str, dict[str, KnownStep]] = {
    # Every optimizer's step() ends by calling this, which is there for profilers to see.
    "torch.optim.optimizer": {
        "_optimizer_step_code": KnownStep(OPTIMIZER, "each step of the optimizer", ends_it=True)
    },
    "transformers.trainer": {
        "training_step": KnownStep(TRAINING, "each training batch of the Transformers Trainer"),
        "prediction_step": _TRAINER_EVALUATION,
    },
    "transformers.trainer_seq2seq": {"prediction_step": _TRAINER_EVALUATION},
    **_lightning("lightning.pytorch"),
    **_lightning("pytorch_lightning"),
    "keras.src.callbacks.callback_list": _KERAS,
    "tf_keras.src.callbacks": _KERAS,
    "starlette.responses": {"__call__": _request("FastAPI or Starlette", ends_it=True)},
    **{
        f"uvicorn.protocols.http.{parser}_impl": {"run_asgi": _request("Uvicorn")}
        for parser in ("h11", "httptools", "zttp", "zttp_h2")
    },
    "flask.app": {"finalize_request": _request("Flask", ends_it=True)},
    "django.core.handlers.base": {
        "get_response": _request("Django"),
        "get_response_async": _request("Django"),
    },
    "aiohttp.web_protocol": {"finish_response": _request("aiohttp", ends_it=True)},
    "tornado.web": {"_execute": _request("Tornado")},
    "grpc._server": {"_call_behavior": _request("gRPC")},
    "http.server": {"parse_request": _request("http.server")},
    DATA_LOADER[0]: {},
}
