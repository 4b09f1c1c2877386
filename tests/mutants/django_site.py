"""Each step uses a site's signals, cache, templates and transactions on new data."""

import gc

import django
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.dispatch import Signal
from django.template import Context, Engine
from driver import payload, steps


class Upload:
    def __init__(self) -> None:
        self.data = payload()

    def on_saved(self, **_: object) -> int:
        return self.data.size


def handle(number: int) -> None:
    upload = Upload()
    saved.connect(upload.on_saved)
    assert saved.send(Upload())[-1][1]
    data = payload()

    def audit(**_: object) -> int:
        return data.size

    audited.connect(audit, weak=False)
    assert audited.send(None)
    audited.disconnect(audit)
    cache.set(f"upload{number}", payload())
    assert cache.get(f"upload{number}").size
    cache.delete(f"upload{number}")
    with context.push(rows=payload()):
        assert template.render(context).strip().isdigit()
    with transaction.atomic():
        transaction.on_commit(Upload().on_saved)


def step(number: int) -> None:
    handle(number)
    gc.collect()


database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(DATABASES={"default": database})
django.setup()
saved, audited = Signal(use_caching=True), Signal()
context = Context()
template = Engine().from_string("{% with all=rows %}{{ all.size }}{% endwith %}")
for number in steps(collector=True):
    step(number)
