"""Python functions to LLVM IR, through Numba's bytecode analysis, type inference and lowering.

The contexts here are private and load none of Numba's NumPy support. That saves half a second on the
first compile and leaves the process's own use of Numba untouched. Every operator is an op, so
scalars and vectors follow the same rules and float32 never widens by accident.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba.cpython.builtins
import numba.cpython.numbers
import numba.cpython.tupleobj  # noqa: F401  (these three register the lowering of constants and tuples)
from llvmlite import ir
from numba.core import compiler, cpu, datamodel, funcdesc, ir_utils, lowering, targetconfig, types, typing
from numba.core import ir as numba_ir
from numba.core.typed_passes import type_inference_stage
from numba.core.typing import collections

from . import loops, ops
from .kinds import BOOL, F32, F64, I64, Kind
from .language import Inline, Op
from .values import Ptr, Variable, Vec, as_value, builder, emitting_to, ir_type

_SCALARS = {BOOL: types.boolean, I64: types.int64, F32: types.float32, F64: types.float64}
_SCALAR_KINDS = {scalar: kind for kind, scalar in _SCALARS.items()}


class ValueType(types.Type):  # type: ignore[misc]
    """A vector, or a pointer if `lanes` is None."""

    def __init__(self, kind: Kind, lanes: int | None) -> None:
        self.kind, self.lanes = kind, lanes
        super().__init__(f"Ptr({kind})" if lanes is None else f"Vec({kind}, {lanes})")


class StaticType(types.Callable, types.Dummy):  # type: ignore[misc]
    """A compile-time object. Ops and inline functions among them can be called."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(f"Static({getattr(value, '__name__', value)})")

    @property
    def key(self) -> Any:
        return self.value

    def get_call_type(self, context: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
        if isinstance(self.value, Inline):
            arguments = tuple(map(types.unliteral, arguments))
            return typing.signature(lower(self.value.function, arguments).restype, *arguments)
        return typing.signature(_result_type(self.value, tuple(arguments)), *arguments)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self.value


def _model(manager: Any, of: ValueType) -> Any:
    stored = ir_type(I64) if of.lanes is None else ir_type(of.kind, of.lanes)
    return datamodel.models.PrimitiveModel(manager, of, stored)


datamodel.default_manager.register(ValueType, _model)
datamodel.default_manager.register(StaticType, datamodel.models.OpaqueModel)


class _TypingContext(typing.BaseContext):  # type: ignore[misc]
    def refresh(self) -> None:
        """Declarations of operators and of NumPy are not needed, and would load the whole of Numba."""

    def init(self) -> None:
        for attributes in (collections.NamedTupleAttribute, collections.NamedTupleClassAttribute):
            self.insert_attributes(attributes(self))


class _TargetContext(cpu.CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        pass

    def post_lowering(self, module: Any, library: Any) -> None:
        """Kernels allocate nothing, so Numba's runtime is not linked."""

    def is_true(self, to: Any, of: Any, value: Any) -> Any:
        return to.icmp_signed("!=", value, value.type(0))

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if not isinstance(function, StaticType):
            return super().get_function(function, signature, _firstcall)

        def emit(to: Any, arguments: list[Any], loc: Any = None) -> Any:
            if isinstance(function.value, Inline):
                callee = lower(function.value.function, signature.args)
                to.module.callees.append(callee)
                return self.call_internal_no_propagate(to, callee, signature, arguments)[1]
            with emitting_to(to):
                return _to_numba(function.value(*map(_from_numba, signature.args, arguments)))[1]

        return emit


_TYPING = _TypingContext()
_TARGET = _TargetContext(_TYPING, "cpu")
_TARGET.refresh()


def _from_numba(of: Any, value: Any) -> Any:
    if isinstance(of, StaticType):
        return of.value
    if isinstance(of, types.NamedTupleClass):
        return of.instance_class
    if isinstance(of, types.Literal):
        return of.literal_value
    if isinstance(of, types.BaseTuple):
        items = [_from_numba(item, builder().extract_value(value, index)) for index, item in enumerate(of)]
        return of.instance_class(*items) if isinstance(of, types.BaseNamedTuple) else tuple(items)
    if isinstance(of, types.CPointer):
        return Variable(value)
    if isinstance(of, ValueType):
        return Ptr(Vec(value, I64, 0), of.kind) if of.lanes is None else Vec(value, of.kind, of.lanes)
    return Vec(value, _SCALAR_KINDS[of], 0)


def _to_numba(value: Any) -> tuple[Any, Any]:
    if value is None:
        return types.none, _TARGET.get_dummy_value()
    if isinstance(value, tuple):
        item_types, items = zip(*map(_to_numba, value), strict=True)
        of = types.BaseTuple.from_types(item_types, type(value))
        return of, _TARGET.make_tuple(builder(), of, items)
    if isinstance(value, Variable):
        return types.CPointer(types.int64), value.ir
    if isinstance(value, Ptr):
        return ValueType(value.kind, None), value.address.ir
    value = as_value(value)
    if value.lanes or value.kind not in _SCALARS:
        return ValueType(value.kind, value.lanes), value.ir
    return _SCALARS[value.kind], value.ir


@cache
def _result_type(called: Op, arguments: tuple[Any, ...]) -> Any:
    """Found by running the op once into a function that is thrown away."""
    signature = ir.FunctionType(ir.VoidType(), [_TARGET.get_value_type(of) for of in arguments])
    function = ir.Function(ir.Module(), signature, "trial")
    with emitting_to(ir.IRBuilder(function.append_basic_block())):
        return _to_numba(called(*map(_from_numba, arguments, function.args)))[0]


@cache
def _operator(function: Callable[..., Any]) -> Op:
    def apply(first: Any, *others: Any) -> Any:
        # A literal may turn out to be a loop variable's first value, so results are never literals.
        return function(first if isinstance(first, Vec | Ptr) else as_value(first), *others)

    return Op(apply)


_BUILTINS = {
    range: loops.counting,
    min: ops.minimum,
    max: ops.maximum,
    abs: ops.absolute,
    int: Op(lambda x: as_value(x).to(I64)),
    float: Op(lambda x: as_value(x).to(F64)),
    bool: Op(lambda x: as_value(x) != False),  # noqa: E712
    operator.not_: Op(lambda x: as_value(x) == False),  # noqa: E712
}


@cache
def _item(index: int) -> Op:
    return Op(lambda values: values[index])


_FOR_LOOP = {
    "getiter": Op(lambda counter: counter),
    "iternext": loops.advance,
    "pair_first": _item(0),
    "pair_second": _item(1),
}


def _as_op_call(statement: Any) -> tuple[Any, list[Any]] | None:
    if isinstance(statement, numba_ir.SetItem):
        return operator.setitem, [statement.target, statement.index, statement.value]
    value: Any = getattr(statement, "value", None)
    match getattr(value, "op", None), value:
        case "binop", expression:
            return expression.fn, [expression.lhs, expression.rhs]
        case "inplace_binop", expression:
            return expression.immutable_fn, [expression.lhs, expression.rhs]
        case "unary", expression:
            return expression.fn, [expression.value]
        case "getitem", expression:
            return operator.getitem, [expression.value, expression.index]
        case "static_getitem", expression:
            return _item(expression.index), [expression.value]
        case step, expression if step in _FOR_LOOP:
            return _FOR_LOOP[step], [expression.value]
    return None


def _use_ops(block: Any) -> None:
    """Rewrite the block's operators, loops and arithmetic builtins as calls of ops."""
    statements, block.body = block.body, []
    for statement in statements:
        place, value = statement.loc, getattr(statement, "value", None)
        if isinstance(value, numba_ir.Global) and callable(value.value) and value.value in _BUILTINS:
            value.name, value.value = f"op_{value.name}", _BUILTINS[value.value]
        if found := _as_op_call(statement):
            function, operands = found
            called, ignored = block.scope.make_temp(place), block.scope.make_temp(place)
            as_op = function if isinstance(function, Op) else _BUILTINS.get(function) or _operator(function)
            chosen = numba_ir.Global(function.__name__, as_op, place)
            block.body.append(numba_ir.Assign(chosen, called, place))
            result = ignored if function is operator.setitem else statement.target
            statement = numba_ir.Assign(numba_ir.Expr.call(called, operands, (), place), result, place)
        block.body.append(statement)


class _Library:
    """Stands in for Numba's code library, which would optimise and compile each helper by itself."""

    def __init__(self) -> None:
        self.module = ir.Module()
        self.module.callees = []

    def create_ir_module(self, name: str) -> Any:
        return self.module

    def add_ir_module(self, module: Any) -> None:
        pass


@cache
def lower(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Numba's descriptor of the compiled function, with its `.ir` text and its `.callees`."""
    code = compiler.run_frontend(function)
    for block in code.blocks.values():
        _use_ops(block)
    code._definitions = ir_utils.build_definitions(code.blocks)
    typemap, returns, calltypes, _ = type_inference_stage(_TYPING, _TARGET, code, arguments, None)
    described = _Descriptor.from_specialized_function(
        code, typemap, returns, calltypes, None, inline=True, noalias=False, abi_tags=()
    )
    library = _Library()
    with _TARGET.push_code_library(library), targetconfig.ConfigStack().enter(compiler.Flags()):
        lowering.Lower(_TARGET, library, described, code, metadata={}).lower()
    library.module.get_global(described.mangled_name).attributes.add("alwaysinline")
    described.ir, described.callees = str(library.module), library.module.callees
    return described


class _Descriptor(funcdesc.PythonFunctionDescriptor):  # type: ignore[misc]
    """Unlike its base, it has room for more attributes."""


def entry_point(body: Callable[..., Any], symbol: str) -> Any:
    """An LLVM module in which `symbol` is `body` with the C calling convention."""
    count = body.__code__.co_argcount
    inner = lower(body, (types.int64,) * count)
    wrapper = ir.Function(ir.Module(), ir.FunctionType(ir_type(I64), [ir_type(I64)] * count), symbol)
    to = ir.IRBuilder(wrapper.append_basic_block())
    signature = typing.signature(inner.restype, *inner.argtypes)
    _, result = _TARGET.call_internal_no_propagate(to, inner, signature, wrapper.args)
    to.ret(ir_type(I64)(0) if inner.restype == types.none else result)

    module, needed = llvm.parse_assembly(str(wrapper.module)), [inner]
    for function in needed:
        module.link_in(llvm.parse_assembly(function.ir))
        needed.extend(callee for callee in dict.fromkeys(function.callees) if callee not in needed)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    return module
