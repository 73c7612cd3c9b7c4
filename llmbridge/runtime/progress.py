"""The progress bar of work that makes many requests."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from ..values.errors import ConfigurationError
from ..values.pricing import price
from ..values.usage import Bill, total_usage

_BAR = "{percentage:3.0f}%|{bar}| {desc}, {rate_noinv_fmt}, {remaining} left"
_BAR_WITHOUT_TOTAL = "{desc}, {rate_noinv_fmt}"


class Progress:
    """A bar on standard error with the items done and failed, and what they cost. One thread updates it.

    Args:
        total: The number of items, if it is known.
        unit: What an item is called, in the plural.
        done: The items that were done before.
        is_transient: Shows the bar only on a terminal, and erases it at the end.
    """

    def __init__(self, total: int | None, unit: str, done: int = 0, is_transient: bool = False) -> None:
        from tqdm import tqdm

        self.total, self.done, self.failed = total, done, 0
        self._tokens = 0
        self._cost: Decimal | None = Decimal(0)
        self._bar = tqdm(
            desc=str(self),
            total=total,
            initial=done,
            unit=f" {unit}",
            bar_format=_BAR if total else _BAR_WITHOUT_TOTAL,
            smoothing=0.05,
            miniters=1,
            dynamic_ncols=True,
            leave=not is_transient,
            disable=None if is_transient else False,
        )

    def add(self, done: int = 0, failed: int = 0, bills: Sequence[Bill] = ()) -> None:
        self.done += done
        self.failed += failed
        self._tokens += total_usage(bills).total_tokens
        if (before := self._cost) is not None:
            self._cost = None
            with suppress(ConfigurationError):  # list prices need an extra
                if (cost := price(bills)) is not None:
                    self._cost = before + cost
        self._bar.set_description_str(str(self), refresh=False)
        self._bar.update(done + failed)

    def close(self) -> None:
        self._bar.close()

    def __str__(self) -> str:
        of_total = "" if self.total is None else f" of {self.total:,}"
        return f"{self.done:,}{of_total} done, {self.failed:,} failed, {self._spent()}"

    def _spent(self) -> str:
        return f"${self._cost:,.4f}" if self._cost else f"{self._tokens:,} tokens"
