"""Arithmetic, by walking the expression's syntax tree. Every step takes bounded time."""

import ast
import decimal
import operator
import re
from collections.abc import Callable
from decimal import Decimal

from voicelight_agents.tools.tool import Tool

MAX_LENGTH = 200
# Decimals make 0.1 + 0.2 come out as 0.3. Fixed precision and range bound the cost of a power.
ARITHMETIC = decimal.Context(prec=40, Emax=999, Emin=-999)
SPOKEN = decimal.Context(prec=12)

SYMBOLS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})
THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)")
CONSTANTS = {"pi": Decimal("3.141592653589793238462643383279502884197"), "e": ARITHMETIC.exp(1)}
FUNCTIONS: dict[str, Callable[[Decimal], Decimal]] = {
    "abs": abs,
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
    "round": lambda x: x.to_integral_value(decimal.ROUND_HALF_UP),
}
OPERATORS: dict[type[ast.operator], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: lambda a, b: (a % b + b) % b,  # Decimal's own takes the sign of `a`.
}
SYNTAX = f"numbers, + - * / ^, % (remainder), brackets, {', '.join([*CONSTANTS, *FUNCTIONS])}"


def calculate(expression: str) -> str:
    """The value of `expression`: whole numbers of up to 40 digits exactly, others to 12 digits."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
    source = THOUSANDS.sub(lambda number: number[0].replace(",", ""), expression.translate(SYMBOLS)).strip()
    try:
        with decimal.localcontext(ARITHMETIC):
            value = +_evaluate(ast.parse(source, mode="eval").body, source)
            if not value.is_finite():
                raise decimal.InvalidOperation
            if value != value.to_integral_value() or value.adjusted() >= ARITHMETIC.prec:
                value = SPOKEN.plus(value)
            value = value.normalize()
    except SyntaxError:
        raise ValueError(f"the expression may hold only {SYNTAX}") from None
    except decimal.Overflow:
        raise ValueError("the result is too large") from None
    except ArithmeticError:
        raise ValueError("the result is undefined") from None
    return f"{value:f}" if -10 < value.adjusted() < ARITHMETIC.prec else f"{value:e}"


def _evaluate(node: ast.expr, source: str) -> Decimal:
    match node:
        case ast.Constant(value) if type(value) is int:
            return Decimal(value)
        case ast.Constant(float()):
            return +Decimal(str(ast.get_source_segment(source, node)))
        case ast.Name(name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(ast.UAdd(), operand):
            return _evaluate(operand, source)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, source)
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return FUNCTIONS[name](_evaluate(argument, source))
    raise SyntaxError


async def _run(expression: str) -> str:
    return calculate(expression)


CALCULATOR = Tool(
    name="calculate",
    description="Work out an arithmetic expression.",
    argument="expression",
    argument_description=f"Such as 0.15 * 80. It may hold {SYNTAX}.",
    run=_run,
)
