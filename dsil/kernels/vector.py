"""SIMD values for generated code: arithmetic on a `Vector` emits LLVM instructions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
AVX512 = "+avx512f" in _FEATURES
VECTOR_BYTES = 64 if AVX512 else 32 if "+avx" in _FEATURES else 16
REGISTERS = 32 if AVX512 or "+neon" in _FEATURES else 16
INTEGER_PRODUCTS = ("+avx512vnni" if AVX512 else "+avxvnni") in _FEATURES
"""Whether one instruction multiplies small integers and adds up the products."""
SPARE_ADDERS = AVX512 and "+sse4a" in _FEATURES  # only AMD has SSE4a
"""Whether sums run beside products, on units of their own, as on Zen 4 and later."""


@dataclass(frozen=True)
class Vector:
    """A vector of floats in the function that `builder` is writing."""

    builder: ir.IRBuilder
    value: ir.Value

    @classmethod
    def splat(cls, builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> Self:
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
        first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return cls(builder, first)._shuffle([0] * lanes)

    @classmethod
    def load(cls, builder: ir.IRBuilder, pointer: ir.Value, lanes: int) -> Self:
        kind = ir.VectorType(pointer.type.pointee, lanes)
        return cls(builder, builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4))

    def store(self, pointer: ir.Value) -> None:
        place = self.builder.bitcast(pointer, self.value.type.as_pointer())
        self.builder.store(self.value, place, align=4)

    def add_to(self, pointer: ir.Value) -> None:
        """Add this vector to the values at an address, which may be of a wider type."""
        total = Vector.load(self.builder, pointer, self.lanes)
        (total + self._new(self.builder.fpext(self.value, total.value.type))).store(pointer)

    @property
    def lanes(self) -> int:
        return self.value.type.count

    @property
    def limits(self) -> "np.finfo[Any]":
        return np.finfo(np.float32 if self.value.type.element == ir.FloatType() else np.float64)

    def like(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return other
        return self._new(self.value.type([float(other)] * self.lanes))

    def folded(self, lanes: int) -> "Vector":
        """Add the upper half to the lower half until only `lanes` are left."""
        if self.lanes <= lanes:
            return self
        low, high = self._halves()
        return (low + high).folded(lanes)

    # "contract" lets a product and a sum fuse. No other fast-math licence is given.
    def __add__(self, other: "Vector | float") -> "Vector":
        return self._new(self.builder.fadd(self.value, self.like(other).value, flags=["contract"]))

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._new(self.builder.fsub(self.value, self.like(other).value, flags=["contract"]))

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._new(self.builder.fmul(self.value, self.like(other).value, flags=["contract"]))

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._new(self.builder.fdiv(self.value, self.like(other).value))

    def __rsub__(self, other: float) -> "Vector":
        return self.like(other) - self

    def __abs__(self) -> "Vector":
        return self._call("fabs")

    def where(
        self,
        relation: str,
        other: "Vector | float",
        then: "Vector | float",
        otherwise: "Vector | float",
    ) -> "Vector":
        """Pick lane by lane. A comparison with NaN is false."""
        holds = self.builder.fcmp_ordered(relation, self.value, self.like(other).value)
        picked = self.builder.select(holds, self.like(then).value, self.like(otherwise).value)
        return self._new(picked)

    def max(self, other: "Vector | float") -> "Vector":
        return self.where(">", other, self, other)

    def min(self, other: "Vector | float") -> "Vector":
        return self.where("<", other, self, other)

    def rough_rsqrt(self) -> "Vector":
        """Return 1 / sqrt(x): to 14 bits with AVX-512, and otherwise to within 9%."""
        if self.lanes * self.limits.bits > 8 * VECTOR_BYTES:
            low, high = (half.rough_rsqrt().value for half in self._halves())
            return self._new(self.builder.shuffle_vector(low, high, _mask(range(self.lanes))))
        if AVX512:
            name = f"llvm.x86.avx512.rsqrt14.p{'s' if self.limits.bits == 32 else 'd'}.512"
            return self._intrinsic(name, self.value, self.value, ir.IntType(self.lanes)(-1))
        bias = self.limits.maxexp - 1
        halved = self.builder.lshr(self._bits(), self._integers(1))  # halves the exponent
        return self._floats(
            self.builder.sub(self._integers(3 * bias << self.limits.nmant - 1), halved)
        )

    def rough_inverse(self) -> "Vector":
        """Return 1 / x for a positive x, up to an eighth too large, by negating the exponent."""
        top = self.like(2.0 ** (self.limits.maxexp - 1))
        return self._floats(self.builder.sub(top._bits(), self._bits()))

    def sqrt(self, inverse: "Vector | None" = None) -> "Vector":
        """Return the root of a normal number or 0; `inverse` is its `rough_rsqrt`, if at hand."""
        if not AVX512:
            return self._call("sqrt")
        # The divider is several times slower than Newton's method on the multipliers.
        inverse = inverse or self.max(self.limits.tiny).rough_rsqrt()
        root, half = self * inverse, inverse * 0.5
        for _ in range(self.limits.bits // 32):
            error = 0.5 - root * half
            root, half = root + root * error, half + half * error
        return root

    def twice_sqrt(self) -> "Vector":
        """Return twice the root of a float32 above 0, and otherwise NaN or 0, in fewer steps."""
        if not AVX512:
            return self._call("sqrt") * 2
        inverse = self.rough_rsqrt()
        root = self * inverse
        return root * (3 - root * inverse)

    def polynomial(self, coefficients: Sequence[float]) -> "Vector":
        total = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total * self + coefficient
        return total

    def __pow__(self, exponent: float) -> "Vector":
        """Raise a float64 that is not negative to a positive power."""
        if exponent == 1:
            return self
        if exponent == 0.5:
            return self._call("sqrt")
        if exponent % 1:
            return self.where(">", 0, (self.log2() * exponent)._exp2(), 0)
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def arcsin(self) -> "Vector":
        """Return the arcsine of a float64 from 0 to 1, by its series, reflected above 1/2."""
        x = self.where(">", 0.5, ((1 - self) * 0.5).sqrt(), self)
        series = [math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in range(20)]
        angle = x * (x * x).polynomial(series)
        return self.where(">", 0.5, math.pi / 2 - angle * 2, angle)

    def log2(self) -> "Vector":
        # x = 2^e m with m within sqrt(2) of 1, and ln m = 2 artanh((m - 1) / (m + 1)).
        builder, shift = self.builder, self._integers(52)
        exponent = builder.ashr(builder.sub(self._bits(), self.like(0.5**0.5)._bits()), shift)
        mantissa = self._floats(builder.sub(self._bits(), builder.shl(exponent, shift)))
        t = (mantissa - 1) / (mantissa + 1)
        series = [2 / math.log(2) / (2 * i + 1) for i in range(9)]
        return t * (t * t).polynomial(series) + self._new(builder.sitofp(exponent, self.value.type))

    def _exp2(self) -> "Vector":
        x = self.max(-1000).min(1000)
        whole = x._call("rint")
        power = (x - whole).polynomial([math.log(2) ** i / math.factorial(i) for i in range(12)])
        exponent = self.builder.fptosi(whole.value, self._integers(0).type)
        shifted = self.builder.shl(exponent, self._integers(52))
        return self._floats(self.builder.add(power._bits(), shifted))

    def _new(self, value: ir.Value) -> Self:
        return type(self)(self.builder, value)

    def _shuffle(self, lanes: Sequence[int]) -> Self:
        return self._new(self.builder.shuffle_vector(self.value, self.value, _mask(lanes)))

    def _halves(self) -> tuple[Self, Self]:
        half = self.lanes // 2
        return self._shuffle(range(half)), self._shuffle(range(half, self.lanes))

    def _integers(self, value: int) -> ir.Constant:
        return ir.VectorType(ir.IntType(self.limits.bits), self.lanes)([value] * self.lanes)

    def _bits(self) -> ir.Value:
        return self.builder.bitcast(self.value, self._integers(0).type)

    def _floats(self, bits: ir.Value) -> "Vector":
        return self._new(self.builder.bitcast(bits, self.value.type))

    def _call(self, name: str) -> "Vector":
        return self._intrinsic(f"llvm.{name}.v{self.lanes}f{self.limits.bits}", self.value)

    def _intrinsic(self, name: str, *arguments: ir.Value) -> Self:
        signature = ir.FunctionType(self.value.type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self._new(self.builder.call(function, arguments))


class Words(Vector):
    """A vector of 32-bit words: whole integers, which wrap, or small ones side by side."""

    def __add__(self, other: Vector | float) -> "Words":
        return self._new(self.builder.add(self.value, self.like(other).value))

    def __sub__(self, other: Vector | float) -> "Words":
        return self._new(self.builder.sub(self.value, self.like(other).value))

    def plus_by_halves(self, other: "Words") -> "Words":
        """Add each 16-bit half to the same half of another word."""
        shorts = ir.VectorType(ir.IntType(16), 2 * self.lanes)
        total = self.builder.add(*(self.builder.bitcast(v.value, shorts) for v in (self, other)))
        return self._new(self.builder.bitcast(total, self.value.type))

    def plus_dot16(self, x: "Words", y: "Words") -> "Words":
        """Add the two products of the signed 16-bit integers in each word."""
        return self._dot("wssd", x, y)

    def plus_dot8(self, x: "Words", y: "Words") -> "Words":
        """Add the four products of unsigned bytes in `x` and signed bytes in `y`."""
        return self._dot("busd", x, y)

    def as_float32(self) -> Vector:
        """Read the bits of each word as a float."""
        return self._converted(self.builder.bitcast, ir.FloatType())

    def to_float32(self) -> Vector:
        return self._converted(self.builder.sitofp, ir.FloatType())

    def to_float64(self) -> Vector:
        return self._converted(self.builder.sitofp, ir.DoubleType())

    def _converted(self, cast: Callable[[ir.Value, ir.Type], ir.Value], kind: ir.Type) -> Vector:
        return Vector(self.builder, cast(self.value, ir.VectorType(kind, self.lanes)))

    def _dot(self, kind: str, x: "Words", y: "Words") -> "Words":
        name = f"llvm.x86.avx512.vpdp{kind}.{32 * self.lanes}"
        return self._intrinsic(name, self.value, x.value, y.value)


def _mask(lanes: Sequence[int]) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
