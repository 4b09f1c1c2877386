"""A long-lived session stores, loads and deletes rows with large values."""

import gc
import tempfile

from driver import payload, steps
from sqlalchemy import ForeignKey, create_engine, event, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Run(Base):
    __tablename__ = "run"
    id: Mapped[int] = mapped_column(primary_key=True)
    samples: Mapped[list["Sample"]] = relationship(cascade="all, delete-orphan")


class Sample(Base):
    __tablename__ = "sample"
    id: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[int] = mapped_column(ForeignKey("run.id"))
    data: Mapped[bytes]


def store() -> None:
    run = Run(samples=[Sample(data=payload().tobytes()), Sample(data=payload().tobytes())])
    run.features = payload()
    session.add(run)
    session.commit()
    loaded = session.scalars(select(Sample).where(Sample.run == run.id)).all()
    assert len(loaded) == 2
    loaded[0].decoded = payload()
    session.delete(loaded[0])
    session.commit()
    weights = payload()

    def on_commit(_: Session) -> None:
        assert weights.size

    event.listen(session, "after_commit", on_commit)
    event.remove(session, "after_commit", on_commit)
    with Session(engine, info={"weights": weights}) as other:
        assert other.get(Run, run.id)
    with engine.connect() as connection:
        connection.execution_options(weights=weights).scalar(select(1))


def step() -> None:
    store()
    gc.collect()


with tempfile.TemporaryDirectory() as folder:
    engine = create_engine(f"sqlite:///{folder}/runs.db")
    Base.metadata.create_all(engine)
    session = Session(engine)
    for _ in steps(collector=True):
        step()
