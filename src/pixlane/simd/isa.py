"""Ops that need their own lowering on some instruction set. Each ends with its portable form.

The integer ops give the same values everywhere. An intrinsic that the target lacks aborts the
process, so each one sits behind a test of TARGET.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir

from .kinds import F16, F32, I8, I16, I32, I64, U8, U16, U32, Kind, unsigned
from .language import op
from .ops import BLOCK, absolute, at, clamp, load_constant, minimum, select, zipped
from .target import TARGET, VECTOR
from .values import Ptr, Vec, as_value, builder, call_ir, counted, filled, generic, ir_type, joined, matched, suffix

# The intrinsic for 16, 32 and 64 bytes.
_X86 = {
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "pmaddubsw": ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "pmulhrsw": ("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"),
    "pshufb": ("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"),
    "packssdw": ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    "packusdw": ("sse41.packusdw", "avx2.packusdw", "avx512.packusdw.512"),
    "packsswb": ("sse2.packsswb.128", "avx2.packsswb", "avx512.packsswb.512"),
    "packuswb": ("sse2.packuswb.128", "avx2.packuswb", "avx512.packuswb.512"),
}
_PACKS = {I16: "packssdw", U16: "packusdw", I8: "packsswb", U8: "packuswb"}


HAS_DOUBLE_WINDOWS = TARGET.isa in ("avx2", "avx512vbmi")
HAS_WIDE_WINDOWS = TARGET.isa == "avx512vbmi"  # a window is a vector, and one pattern chooses from two of them
BYTE_RUN = TARGET.byte_run
HAS_BYTE_TABLES = TARGET.isa in ("avx512vbmi", "neon")
HAS_PICKS = VECTOR >= 32  # one instruction picks floats from anywhere in a register
HAS_PARTIAL_STORES = VECTOR == 64
MARKS_OVERFLOW = TARGET.is_x86
HAS_NAN_MINIMUM = TARGET.is_neon  # one instruction gives a minimum or maximum that propagates NaN


def _has_x86(name: str) -> bool:
    needs = {"ssse3": "ssse3", "sse41": "sse4.1"}.get(_X86[name][0].split(".")[0])
    return TARGET.is_x86 and (needs is None or VECTOR > BLOCK or TARGET.has(needs))


HAS_BYTE_SHUFFLES = _has_x86("pshufb")  # one instruction chooses from a table of 16


def _x86(name: str, kind: Kind, a: Vec, b: Vec, most: int = VECTOR) -> Vec:
    """Apply a two-operand instruction register by register."""
    size = min(most, a.lanes * a.kind.size)
    intrinsic, lanes = f"llvm.x86.{_X86[name][size // 32]}", size // kind.size
    pairs = zip(a.pieces(size), b.pieces(size), strict=True)
    return joined([Vec(call_ir(intrinsic, ir_type(kind, lanes), x.ir, y.ir), kind, lanes) for x, y in pairs])


def _neon(name: str, *operands: Vec) -> Vec:
    """Apply an instruction whose operands and result share one type, register by register."""
    registers = zip(*(operand.pieces(VECTOR) for operand in operands), strict=True)
    return joined([generic(f"aarch64.neon.{name}", *group) for group in registers])


@op
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once on every target but the portable one."""
    a, b, c = matched(a, b, c)
    return generic("fma", a, b, c) if TARGET.has_fma else a * b + c


def sum_taps(values: Sequence[Any], weights: Sequence[Any]) -> Any:
    """The products added up in order, as a loop of `multiply_add` that starts from 0 would."""
    return reduce(lambda total, tap: multiply_add(*tap, total), zip(values, weights, strict=True), 0)


def multiply_add_where(mask: Vec, a: Vec, b: Vec, c: Any) -> Any:
    """`multiply_add` where the mask is set, else c, whatever a is. There, b must be -0.0."""
    return select(mask, multiply_add(a, b, c), c) if VECTOR == 64 else multiply_add(select(mask, a, 0), b, c)


@op
def multiply_high_rounded(a: Vec, b: Any) -> Any:
    """(a * b + 2**14) >> 15 on int16. The operands must not both be -32768."""
    a, b = matched(a, b)
    if _has_x86("pmulhrsw"):
        return _x86("pmulhrsw", I16, a, b)
    if TARGET.is_neon:
        return _neon("sqrdmulh", a, b)
    return ((a.to(I32) * b.to(I32) + (1 << 14)) >> 15).to(I16)


@op
def multiply_high(a: Vec, b: Any) -> Any:
    """(a * b) >> 16 on int16."""
    a, b = matched(a, b)
    return (a.to(I32) * b.to(I32) >> 16).to(I16)


@op
def dot_byte_pairs(pixels: Vec, weights: Vec) -> Vec:
    """p[2i] * w[2i] + p[2i + 1] * w[2i + 1], from uint8 and int8 to int16, which the sum must fit."""
    if _has_x86("pmaddubsw"):
        return _x86("pmaddubsw", I16, pixels, weights)
    both, factors = pixels.view(U16), weights.view(I16)
    return (both & 0xFF).view(I16) * (factors << 8 >> 8) + (both >> 8).view(I16) * (factors >> 8)


def dot_word_pairs(words: Vec, weights: Any) -> Any:
    """p[2i] * w[2i] + p[2i + 1] * w[2i + 1], from int16 to int32."""
    a, b = matched(words, weights)
    if _has_x86("pmaddwd"):
        return _x86("pmaddwd", I32, a, b)
    return (a.view(I32) << 16 >> 16) * (b.view(I32) << 16 >> 16) + (a.view(I32) >> 16) * (b.view(I32) >> 16)


@op
def accumulate_runs(sums: Vec, pixels: Vec, weights: Vec) -> Any:
    """Add BYTE_RUN products of uint8 and int8 to each lane, which is as wide as they are. Any two must fit int16."""
    if BYTE_RUN == 2:
        return sums + dot_byte_pairs(pixels, weights)
    registers = zip(*(each.pieces(VECTOR) for each in (sums, pixels, weights)), strict=True)
    name = "llvm.x86.avx512.vpdpbusd.512"
    return joined([old.like(call_ir(name, old.ir.type, old.ir, a.ir, b.ir)) for old, a, b in registers])


@op
def wrapped_to_short(sums: Vec) -> Vec:
    """The sums of `accumulate_runs` as int16."""
    if BYTE_RUN == 2:
        return sums
    # From a plain cast, or from indices that it can see, LLVM makes three instructions.
    evens = _sealed(counted(I16, 32, 2))
    return joined([from_two(pair, evens) for pair in sums.view(I16).pieces(2 * VECTOR)])


@op
def accumulate_rows(sums: Vec, a: Vec, b: Vec, weights: Ptr) -> Vec:
    """sums + a * w[0] + b * w[1], for rows of uint8 or int16. The weights are one 32-bit word.

    Sums of int32 have int16 weights. Sums of int16 have the int8 weights w[0] w[1] w[0] w[1], and
    a * w[0] + b * w[1] must fit int16. The lanes of `sums` are in an order of the target's choosing,
    which `narrow_sums` (int32) or `ordered_sums` (int16) undoes.
    """
    instruction, kind = ("pmaddwd", I16) if sums.kind is I32 else ("pmaddubsw", I8)
    if not _has_x86(instruction):
        first, second = (filled(load_constant(at(weights, kind) + k, 0), kind, a.lanes) for k in (0, 1))
        a, b = a.to(I16), b.to(I16)
        return sums + a.to(sums.kind) * first.to(sums.kind) + b.to(sums.kind) * second.to(sums.kind)
    if sums.kind is I32 and a.lanes < VECTOR:  # too few bytes to fill a register until they are widened
        a, b = a.to(I16), b.to(I16)
    size = min(VECTOR, a.lanes * a.kind.size)
    pairs = _interleaved(a, b, size)
    if a.kind.size < kind.size:
        pairs = _interleaved(pairs, filled(0, U8, pairs.lanes), size).view(I16)
    return sums + _x86(instruction, sums.kind, pairs, repeated_word(weights, kind, pairs.lanes), size)


def _interleaved(a: Vec, b: Vec, size: int) -> Vec:
    return joined([half for pair in zip(a.pieces(size), b.pieces(size), strict=True) for half in zipped(*pair)])


def repeated_word(word: Ptr, kind: Kind, lanes: int) -> Vec:
    """32 bits of a table, again and again."""
    return filled(load_constant(at(word, I32), 0), I32, lanes * kind.size // 4).view(kind)


@op
def splat_doubled(word: Ptr, lanes: int) -> Vec:
    """An int16 that a table holds twice in a 32-bit word. x86 needs a shuffle to spread anything narrower."""
    return repeated_word(word, I16, lanes) if TARGET.is_x86 else filled(load_constant(at(word, I16), 0), I16, lanes)


@op
def ordered_sums(sums: Vec) -> Vec:
    """The int16 sums of `accumulate_rows` in their true order."""
    return _in_order(sums) if _has_x86("pmaddubsw") else sums


def _in_order(sums: Vec) -> Vec:
    """Undoes the interleaving of bytes, which puts the halves of each block into two registers."""
    blocks, count = sums.pieces(BLOCK), min(VECTOR, sums.lanes) // BLOCK
    starts = range(0, len(blocks), 2 * count)
    return joined([blocks[start + block + half] for start in starts for block in range(count) for half in (0, count)])


def _pack(value: Vec, kind: Kind, size: int) -> Vec:
    """Saturate each two registers of `size` bytes into one, whose blocks take their halves from each in turn."""
    registers = value.pieces(size)
    return _x86(_PACKS[kind], kind, joined(registers[0::2]), joined(registers[1::2]), size)


def _sealed(register: Vec, least: int = 64) -> Vec:
    """The same value. From `least` bytes on, it keeps LLVM from merging a shuffle with later ones, into more."""
    size = register.lanes * register.kind.size
    if size < least or size > VECTOR or not TARGET.has("avx512f" if size == 64 else "avx2"):
        return register
    signature = ir.FunctionType(register.ir.type, [register.ir.type])
    return register.like(builder().asm(signature, "", "=v,0", [register.ir], False))


@op
def narrow_sums(sums: Vec, source: Kind, kind: Kind) -> Any:
    """The sums that `accumulate_rows` made of `source`, saturated to 16 or 8 bits and in their true order."""
    if not _has_x86("pmaddwd"):
        return saturate(sums, kind)
    shorts = _pack(sums, I16, min(VECTOR, 2 * sums.lanes))
    if source.size == 2 or sums.lanes < VECTOR:
        return shorts if kind is I16 else saturate(shorts, kind)
    return _in_order(shorts) if kind is I16 else _pack(shorts, kind, VECTOR)


def _narrowed(value: Vec, kind: Kind) -> Any:
    """`saturate` without x86's packs. LLVM would miss Neon's instructions for it wherever the result is shuffled."""
    lanes = BLOCK // value.kind.size
    if not TARGET.is_neon or value.kind.size != 2 * kind.size or value.lanes < lanes:
        return clamp(value, kind.min, kind.max).to(kind)
    name = f"llvm.aarch64.neon.{'sqxtn' if kind.min else 'sqxtun'}.{suffix(kind, lanes)}"
    return joined([Vec(call_ir(name, ir_type(kind, lanes), part.ir), kind, lanes) for part in value.pieces(BLOCK)])


@op
def saturate(value: Vec, kind: Kind, midway: Callable[[Vec], Vec] | None = None) -> Vec:
    """Narrow signed integers to 8 or 16 bits, clipping to the new kind's range.

    From 32 to 8 bits, `midway` may change the values while they are int16, in no particular lane order.
    """
    size = min(VECTOR, value.lanes * kind.size)
    if size < BLOCK or not _has_x86(_PACKS[kind]):
        if value.kind.size == 4 * kind.size:  # in two steps, each is one saturating narrow on Neon
            value = midway(saturate(value, I16)) if midway else saturate(value, I16)
        narrowed: Vec = _narrowed(value, kind)
        return narrowed
    ratio, blocks = value.kind.size // kind.size, size // BLOCK
    parts = []
    for part in value.pieces(size * ratio):
        shorts = _pack(part, I16, size) if ratio == 4 else part
        packed = _pack(midway(shorts) if midway else shorts, kind, size)
        # Packing dealt the registers out over the blocks. One shuffle gathers them again.
        order = [block * ratio + register for register in range(ratio) for block in range(blocks)]
        parts.append(_sealed(packed.view(I32 if ratio == 4 else I64)[order]).view(kind))
    return joined(parts)


def as_bytes_of_words(four: Sequence[Vec]) -> Any:
    """Four vectors of int32, clipped to uint8, as the four bytes of each lane of one. No step crosses a block."""
    lanes, values = four[0].lanes, joined(four)
    if not _has_x86("packuswb"):
        return saturate(values, U8)[[k * lanes + lane for lane in range(lanes) for k in range(4)]].view(I32)
    registers = zip(*(each.pieces(VECTOR) for each in four), strict=True)
    packed = joined([_pack(_pack(joined(group), I16, VECTOR), U8, VECTOR) for group in registers])
    return packed[[lane // 4 * BLOCK + 4 * k + lane % 4 for lane in range(lanes) for k in range(4)]].view(I32)


def store_in_turn(words: Ptr, vectors: Sequence[Vec]) -> None:
    """Interleave vectors of 32-bit lanes. That is done within blocks, and the stores put those in order."""
    count, lanes, values = len(vectors), vectors[0].lanes, joined(vectors)
    for turn in range(count):
        places = [divmod(4 * turn + k, count) for k in range(4)]
        order = [vector * lanes + block + lane for block in range(0, lanes, 4) for lane, vector in places]
        for index, block in enumerate(_sealed(values[order], 32).pieces(BLOCK)):
            (words + 4 * (count * index + turn)).store(block)


@op
def round_to_int(value: Vec) -> Vec:
    """The nearest int32, with ties to even. NaN and overflow give the lowest if MARKS_OVERFLOW, else anything."""
    if TARGET.is_neon and value.kind is F32 and value.lanes and value.lanes % 4 == 0:
        name, lanes = "llvm.aarch64.neon.fcvtns.v4i32.v4f32", 4
        return joined([Vec(call_ir(name, ir_type(I32, lanes), part.ir), I32, lanes) for part in value.pieces(BLOCK)])
    if TARGET.is_neon:
        return generic("roundeven", value).to(I32)
    name = f"llvm.lrint.{suffix(I32, value.lanes)}.{suffix(value.kind, value.lanes)}"
    return Vec(call_ir(name, ir_type(I32, value.lanes), value.ir), I32, value.lanes)


def _half_type(lanes: int) -> Any:
    return ir.VectorType(ir.HalfType(), lanes) if lanes else ir.HalfType()


def _from_half(half: Vec) -> Vec:
    if TARGET.is_neon or TARGET.has("f16c"):
        native = builder().bitcast(half.ir, _half_type(half.lanes))
        return Vec(builder().fpext(native, ir_type(F32, half.lanes)), F32, half.lanes)
    bits = half.view(U16).to(U32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, 224 << 23, 112 << 23).to(U32)
    subnormal = (magnitude.to(I32).to(F32) * 2.0**-24).view(U32)
    result: Vec = (select(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16).view(F32)
    return result


def _to_half(value: Vec) -> Vec:
    if TARGET.is_neon or TARGET.has("f16c"):
        native = builder().fptrunc(value.ir, _half_type(value.lanes))
        return Vec(builder().bitcast(native, ir_type(F16, value.lanes)), F16, value.lanes)
    magnitude = absolute(value)
    bits = magnitude.view(U32)
    # Adding 0.5 leaves units of 2**-24, float16's smallest, in the low bits: the adder does the rounding.
    subnormal = (magnitude + 0.5).view(U32) - 0x3F000000
    normal = minimum((bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13, 0x7C00)
    half = select(bits > 0x7F800000, 0x7E00, select(bits < 113 << 23, subnormal, normal))
    result: Vec = (half | value.view(U32) >> 16 & 0x8000).to(U16).view(F16)
    return result


@op
def convert(value: Vec, kind: Kind) -> Any:
    """The same number as another kind. Floats round to integers with ties to even, and saturate.

    A float that becomes an integer must be within int32's range.
    """
    value = as_value(value)
    if value.kind is kind:
        return value
    if value.kind is F16:
        value = _from_half(value)
    if kind is F16:
        return _to_half(value.to(F32))
    if value.kind.is_float and not kind.is_float:
        result: Vec = saturate(round_to_int(value), kind)
        return result
    if kind.is_float and not value.kind.is_float and value.kind.size < 4:
        value = value.to(I32)
    return value.to(kind)


@op
def load_blocks(addresses: Sequence[Any], kind: Kind, size: int = BLOCK) -> Vec:
    """`size` bytes from each address, end to end."""
    parts = [at(address, kind).load(size // kind.size) for address in addresses]
    if TARGET.isa != "avx2" or len(parts) != 2 or size != BLOCK:
        return joined(parts)
    # A broadcast and a blend take half the time of an insert on Zen.
    return _low_and_high(*(joined([part.view(I32)] * 2) for part in parts)).view(kind)


def _low_and_high(low: Vec, high: Vec) -> Vec:
    """The low half of one AVX2 register and the high half of another, as a blend that LLVM cannot turn into inserts."""
    signature = ir.FunctionType(low.ir.type, [low.ir.type] * 2)
    blend = builder().asm(signature, "vpblendd $$240, $2, $1, $0", "=x,x,x", [low.ir, high.ir], False)
    # Without these, no load that follows it leaves a loop. llvmlite's `add` does not know the last.
    blend.attributes.update(["readnone", "nounwind", "willreturn"])
    return low.like(blend)


@op
def look_up(row: Any, starts: Ptr, pattern: Ptr, shift: Any, earlier: Vec | int | None) -> Any:
    """One vector of bytes, each chosen by `pattern` from a window of the row.

    The vector is cut into TARGET.windows equal parts. Part k reads TARGET.window_bytes at row + starts[k].
    `shift` takes each byte from further along the row: within the same window if the target HAS_WIDE_WINDOWS,
    so that lookups share its load, else by moving the window.

    Where the pattern is 128, the result is `earlier`. That is 0, or the result of a lookup that chose only there,
    or None for a value that does not matter, which is quicker.
    """
    addresses = [row + (0 if HAS_WIDE_WINDOWS else shift) + load_constant(starts + k, 0) for k in range(TARGET.windows)]
    table, indices = load_blocks(addresses, U8, TARGET.window_bytes), load_constant(pattern, VECTOR)
    if HAS_WIDE_WINDOWS:
        return _permuted(table, indices, shift, earlier)
    return shuffled(table, indices) | (0 if earlier is None else earlier)


def look_up_short(size: Vec, row: Any, starts: Ptr, pattern: Ptr, shift: Any, earlier: int | None) -> Any:
    """`look_up` that loads just `size` bytes of the window, if HAS_WIDE_WINDOWS."""
    start, mask, zeros = at(row + load_constant(starts, 0), U8), counted(U8, VECTOR) < size, filled(0, U8, VECTOR)
    loaded = call_ir(
        "llvm.masked.load.v64i8.p0", zeros.ir.type, start.typed(VECTOR), ir_type(I32)(1), mask.ir, zeros.ir
    )
    return _permuted(zeros.like(loaded), load_constant(pattern, VECTOR), shift, earlier)


def _permuted(table: Vec, indices: Vec, shift: Any, earlier: Vec | int | None) -> Any:
    chosen = table.like(call_ir("llvm.x86.avx512.permvar.qi.512", table.ir.type, table.ir, (indices + shift).ir))
    return chosen if earlier is None else select(indices < 128, chosen, earlier)


def shuffled(table: Vec, indices: Vec) -> Any:
    """Each part of a vector of bytes, chosen from its own window of the table. From 128 on, an index gives 0."""
    if _has_x86("pshufb"):
        return _x86("pshufb", U8, table, indices)
    if TARGET.is_neon:
        halves = (half.ir for half in table.pieces(VECTOR))
        return indices.like(call_ir("llvm.aarch64.neon.tbl2.v16i8", indices.ir.type, *halves, indices.ir))
    picked = indices
    for lane in range(VECTOR):
        index = indices.lane(lane).to(I64) % TARGET.window_bytes
        byte = builder().extract_element(table.ir, (index + lane // TARGET.window_bytes * TARGET.window_bytes).ir)
        picked = picked.like(builder().insert_element(picked.ir, byte, ir_type(I32)(lane)))
    return select(indices < 128, picked, 0)


def from_two(table: Vec, indices: Vec) -> Vec:
    """table[indices % lanes], where the table fills two AVX-512 registers. Only bytes need VBMI."""
    (low, high), name = table.view(indices.kind).pieces(VECTOR), {1: "qi", 2: "hi", 4: "d", 8: "q"}[table.kind.size]
    chosen = call_ir(f"llvm.x86.avx512.vpermi2var.{name}.512", low.ir.type, low.ir, indices.ir, high.ir)
    return low.like(chosen).view(table.kind)


def picked(table: Vec, indices: Vec) -> Vec:
    """table[indices], if HAS_PICKS, for up to two registers of floats: on AVX2, float32. Past the end is any lane."""
    if VECTOR == 64:
        return from_two(joined([table] * (2 * indices.lanes // table.lanes)), indices)
    registers = joined([table] * max(indices.lanes // table.lanes, 1)).pieces(VECTOR)
    found = [each.like(call_ir("llvm.x86.avx2.permps", each.ir.type, each.ir, indices.ir)) for each in registers]
    result: Vec = select(indices.view(I32) << 28 < 0, found[-1], found[0])
    return result


@op
def look_up_double(row: Any, starts: Ptr, patterns: Ptr, shift: Any, earlier: int | None) -> Any:
    """Two rounds of `look_up` whose windows lie side by side, if HAS_DOUBLE_WINDOWS. Part k reads at row + starts[2k].

    Unless the target HAS_WIDE_WINDOWS, it shuffles them apart:

    a = a0 a1    the two windows of part 0, after their shuffle
    b = b0 b1    result = a0|a1  b0|b1
    """
    if HAS_WIDE_WINDOWS:
        table, indices = at(row + load_constant(starts, 0), U8).load(2 * VECTOR), load_constant(patterns, VECTOR)
        chosen = from_two(table, indices + shift)
        return chosen if earlier is None else select(indices < 128, chosen, earlier)
    tables = [at(row + shift + load_constant(starts + 2 * k, 0), U8).load(VECTOR) for k in (0, 1)]
    a, b = (_x86("pshufb", U8, tables[k], load_constant(patterns + k * VECTOR, VECTOR)).view(I32) for k in (0, 1))
    return (_low_and_high(a, b) | joined([a[4:], b[:4]])).view(U8)


@op
def translated(values: Vec, table: Vec) -> Vec:
    """table[values], for bytes and a table of 256, if HAS_BYTE_TABLES."""
    results = []
    for indices in values.view(U8).pieces(VECTOR):
        if TARGET.is_neon:  # an index beyond a quarter of the table keeps the byte that is there
            found = indices
            for number, quarter in enumerate(table.pieces(64)):
                operands = found.ir, *(part.ir for part in quarter.pieces(VECTOR)), (indices - 64 * number).ir
                found = found.like(call_ir("llvm.aarch64.neon.tbx4.v16i8", found.ir.type, *operands))
        else:
            found = select(indices < 128, *(from_two(half, indices) for half in table.pieces(128)))
        results.append(found.view(table.kind))
    return joined(results)


@op
def store_first(pointer: Ptr, value: Vec, count: Vec) -> None:
    """Store just the first `count` of a vector's lanes. For bytes, it is one instruction if HAS_PARTIAL_STORES."""
    mask = counted(unsigned(value.kind.size), value.lanes) < count
    name = f"llvm.masked.store.{suffix(value.kind, value.lanes)}.p0"
    call_ir(name, ir.VoidType(), value.ir, pointer.typed(value.lanes), ir_type(I32)(1), mask.ir)


def store_within(pointer: Ptr, value: Vec, size: Vec, room: Vec) -> None:
    """Store at least `size` bytes of a vector of floats, but no more than `room`."""
    if HAS_PARTIAL_STORES:
        store_first(at(pointer, U8), value.view(U8), minimum(size, room))
        return
    with builder().if_else((room >= VECTOR).ir, likely=True) as (whole, partial):  # a mask is slow on Zen
        with whole:
            pointer.store(value)
        with partial:
            store_first(pointer, value, room // value.kind.size)


@op
def raised_where(mask: Vec, values: Vec) -> Vec:
    """Add 1 to the int8 that the mask marks, saturating."""
    if VECTOR == 64:  # masks have their own registers
        return select(mask, generic("sadd.sat", values, 1), values)  # type: ignore[no-any-return]
    return generic("ssub.sat", values, select(mask, filled(-1, I8, values.lanes), 0))


@op
def pause() -> None:
    """Tell the core that this is a spin loop."""
    if TARGET.is_x86:
        call_ir("llvm.x86.sse2.pause", ir.VoidType())
    elif TARGET.is_neon:
        call_ir("llvm.aarch64.isb", ir.VoidType(), ir_type(I32)(15))
