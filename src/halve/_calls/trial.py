"""What an objective can know of its trial."""

from pathlib import Path

from attrs import field, frozen


@frozen
class Trial:
    """Given to an objective that has a parameter named ``trial``.

    Attributes:
        seed: the same in each of the trial's rounds and on every run. It fits in 31 bits.
        previous_budget: the budget reached before this evaluation; 0 at first, or if its state is lost.
        load_dir: the previous round's ``save_dir``, to read from; None if there is none.
    """

    id: int
    seed: int
    previous_budget: int
    load_dir: Path | None
    unmade_save_dir: str = field(repr=False)
    save_mode: int = field(default=0o777, repr=False)

    @property
    def save_dir(self) -> Path:
        """An empty folder, made on first use. It counts only once this evaluation's result is recorded."""
        folder = Path(self.unmade_save_dir)
        folder.mkdir(self.save_mode, parents=True, exist_ok=True)
        return folder
