"""The life cycle that all kernels share: validate, configure, then run any part of the window."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from ..simd.target import TARGET, Target
from . import dispatch
from .checks import check_output, check_writable, one_of
from .plan import Plan
from .tensor import BorderSize, Tensor, TensorInfo, TensorPack
from .window import Window

Launch = tuple[Plan, tuple[Any, ...]]
Narrowed = tuple[dispatch.Planner, tuple[Any, ...], tuple[Any, ...]]


@dataclass(frozen=True)
class Status:
    """True, or false with the error that `configure` would raise."""

    error: Exception | None = None

    def __bool__(self) -> bool:
        return self.error is None

    @property
    def message(self) -> str:
        return "" if self.error is None else str(self.error)

    @classmethod
    def of(cls, check: Callable[..., Any], *arguments: Any) -> "Status":
        try:
            check(*arguments)
        except (TypeError, ValueError) as error:
            return cls(error)
        return cls()


class ThreadInfo(NamedTuple):
    """Who is running a window. No kernel's result depends on it."""

    thread_id: int = 0
    num_threads: int = 1
    cpu_info: Target = TARGET


class MicroKernel(NamedTuple):
    """`is_selected(data)` says whether it can do a job; `function` builds it, or is None if it is absent."""

    name: str
    is_selected: Callable[[Any], bool]
    function: Callable[..., Any] | None


def choose(table: Sequence[MicroKernel], data: Any, selection: str = "supported") -> Any:
    for entry in table:
        if (entry.function is not None or selection == "preferred") and entry.is_selected(data):
            return entry
    return None


def info_of(name: str, given: Any, initialised: bool = True) -> TensorInfo:
    info = given.info if isinstance(given, Tensor) else given
    if not isinstance(info, TensorInfo):
        raise TypeError(f"{name} is a {type(given).__name__}; it must be a Tensor or a TensorInfo")
    if initialised and not info.is_initialised:
        raise ValueError(f"{name} has no shape; it must be initialised")
    return info


class Kernel(ABC):
    """Configuring yields `plan`. A smaller window, or tensors with other strides, narrow it by the same planner."""

    default_mws: ClassVar[int] = 1
    micro_kernels: ClassVar[Sequence[MicroKernel]] = ()
    is_parallelisable: ClassVar[bool] = True

    def __init__(self) -> None:
        self.window = Window()
        self.split_axis = 0  # the axis that a Scheduler splits unless told otherwise
        self._plan: Plan | None = None
        self._bound = TensorPack()
        self._expected: dict[str, TensorInfo] = {}
        # The last whole run: the state of the bound tensors then, and its launches.
        self._whole_run: tuple[Any, list[tuple[Plan, tuple[Any, ...]]]] = None, []

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; configure another one")

    @property
    def name(self) -> str:
        """The class, and once it is configured, its micro-kernel and instruction set."""
        chosen = f"/{TARGET.isa}_{self._plan.name}" if self._plan and self._plan.name else ""
        return type(self).__name__ + chosen

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            raise ValueError(f"the {self.name} is not configured; call configure first")
        return self._plan

    @property
    def is_window_configured(self) -> bool:
        return self._plan is not None

    @property
    def border_size(self) -> BorderSize:
        """No kernel reads outside its tensors."""
        return BorderSize()

    def get_mws(self, cpu_info: Target | None = None, thread_count: int = 1) -> int:
        """The fewest iterations of the split axis that are worth a part."""
        return self.default_mws

    @classmethod
    def get_available_kernels(cls) -> list[MicroKernel]:
        return list(cls.micro_kernels)

    @classmethod
    def get_implementation(cls, data: Any, selection: str = "supported") -> MicroKernel | None:
        """The first micro-kernel that accepts `data`. "supported" skips absent ones; "preferred" does not."""
        found: MicroKernel | None = choose(
            cls.micro_kernels, data, one_of("selection", selection, ("supported", "preferred"))
        )
        return found

    def run(self, window: Window | None = None, thread_info: ThreadInfo | None = None) -> None:
        """Run a window, by default the whole one, on the tensors given to `configure`, in this thread."""
        if window is not None:
            return self.run_op(None, window, thread_info)
        state = [(vars(tensor.info).copy(), tensor.buffer.flags.writeable) for tensor in self._bound.tensors()]
        known, launches = self._whole_run
        if state != known:
            arrays = self._arrays(None)
            launches, pairs = self._launches(arrays, [None]), zip(arrays, self._bound.tensors(), strict=True)
            if all(np.may_share_memory(array, tensor.buffer) for array, tensor in pairs):  # a copy would go stale
                self._whole_run = state, launches
        for plan, arrays in launches:
            dispatch.launch(plan, arrays, 1)

    def run_op(
        self, pack: TensorPack | None, window: Window | None = None, thread_info: ThreadInfo | None = None
    ) -> None:
        """As `run`, on the pack's tensors. Their shapes, dtypes, layouts and quantizations must match."""
        for plan, arrays in self.launches(pack, [window]):
            dispatch.launch(plan, arrays, 1)

    def run_nd(
        self, window: Window, thread_info: ThreadInfo | None = None, thread_locator: Window | None = None
    ) -> None:
        """As `run`. The locator, which places the thread in a grid of threads, changes nothing."""
        self.run(window, thread_info)

    def checked_window(self, window: Window | None) -> Window:
        """The window, which must be part of the kernel's. None is all of it."""
        _, window = self.plan, self.window if window is None else window
        if not isinstance(window, Window):
            raise TypeError(f"window is a {type(window).__name__}; it must be a Window")
        if not window.is_subwindow_of(self.window):
            raise ValueError(f"window is {window}; it must lie inside the kernel's, {self.window}")
        return window

    def launches(self, pack: TensorPack | None, windows: Sequence[Window | None]) -> list[Launch]:
        """The plan and the arrays for each window that is not empty."""
        return self._launches(self._arrays(pack), windows)

    def _launches(self, arrays: Sequence[np.ndarray], windows: Sequence[Window | None]) -> list[Launch]:
        found = []
        for window in map(self.checked_window, windows):
            if window.size:
                planner, options, views = self._narrow(window, *arrays)
                same = window == self.window and [(view.shape, view.strides) for view in views] == self._geometry
                found.append((self.plan if same else dispatch.planned(planner, options, views), views))
        return found

    @abstractmethod
    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        """The planner, its options and the views of the arrays that do this window."""

    def _finish_configure(self, window: Window, split_axis: int, **tensors: Tensor | TensorInfo) -> None:
        """Plan the whole window. The last tensor is the one written."""
        infos = {name: info_of(name, given) for name, given in tensors.items()}
        self._plan, self._whole_run = None, (None, [])
        self._expected = {
            n: TensorInfo(i.shape, i.dtype, i.layout, i.quantization, i.padding) for n, i in infos.items()
        }
        self._bound = TensorPack(**{name: given for name, given in tensors.items() if isinstance(given, Tensor)})
        self.window, self.split_axis = window, split_axis
        planner, options, views = self._narrow(window, *map(self._stand_in, infos.values()))
        self._geometry = [(view.shape, view.strides) for view in views]
        self._plan = planner(*views, *options)

    def _stand_in(self, info: TensorInfo) -> np.ndarray:
        """An array with the tensor's geometry and no memory behind it, for planning only."""
        return self._view(
            info, np.lib.stride_tricks.as_strided(np.empty(1, info.dtype), info.padded_shape, info.strides)
        )

    def _view(self, info: TensorInfo, buffer: np.ndarray) -> np.ndarray:
        """The part of a tensor's buffer that the kernel works on."""
        return buffer[info.interior]

    def _arrays(self, pack: TensorPack | None) -> tuple[np.ndarray, ...]:
        pack, _ = pack or self._bound, self.plan
        if not isinstance(pack, TensorPack):
            raise TypeError(f"pack is a {type(pack).__name__}; it must be a TensorPack")
        *_, written = self._expected
        arrays = []
        for name, expected in self._expected.items():
            tensor = pack.get_tensor(name) if name == written else pack.get_const_tensor(name)
            if tensor is None:
                kind = "writable tensor" if name == written else "tensor"
                raise ValueError(f"there is no {kind} {name!r}; configure with Tensors or pass it in a TensorPack")
            check_output(name, tensor.array, expected.shape, expected.dtype)
            for field in ("layout", "quantization"):
                if (found := getattr(tensor.info, field)) not in (None, configured := getattr(expected, field)):
                    raise ValueError(f"{name} has {field} {found}; the kernel was configured for {configured}")
            arrays.append(self._view(tensor.info, tensor.buffer))
        check_writable(written, arrays[-1])
        return dispatch.prepared(tuple(arrays))
