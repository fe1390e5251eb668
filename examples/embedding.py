"""Run a workflow from your own program, with your own skills: python examples/embedding.py"""

from pathlib import Path
from tempfile import TemporaryDirectory

from skillway import Engine, ResultError, SkillError, skill

RATES = {"USD": 1.25}
WORKFLOW = """
inputs:
  euros: number
  currency: string
steps:
  rate:
    skill: exchange_rate
    with:
      currency: ${{ inputs.currency }}
    fallback:
      - errors: [NOT_FOUND]
        value: 1
        confidence: low
        note: There is no rate for this currency, so the price is still in euros.
outputs:
  price: ${{ inputs.euros * steps.rate }}
"""


@skill(effect="read")
def exchange_rate(currency: str) -> float:
    """Look up what one euro buys."""
    if currency not in RATES:
        raise SkillError("NOT_FOUND", f"no rate for {currency}")
    return RATES[currency]


def main(workflow: Path) -> None:
    # Without a project, the engine has only these skills. By default it would persist its runs,
    # so that they can be resumed; `durable=False` keeps them in memory.
    with Engine(skills=[exchange_rate], durable=False) as engine:
        print("rate:", engine.run("exchange_rate", {"currency": "USD"}).outputs)

        result = engine.run(workflow, {"euros": 80, "currency": "USD"})
        print(f"{result.status}:", result.outputs)

        # Reading `outputs` of a degraded result raises ResultError, unless `accept` allows it.
        inputs = {"euros": 80, "currency": "XYZ"}
        try:
            print(engine.run(workflow, inputs).outputs)
        except ResultError as error:
            print("refused:", error)

        result = engine.run(workflow, inputs, accept="low")
        print(f"{result.status}:", result.outputs, *result.notice)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        path = Path(directory, "quote.yaml")
        path.write_text(WORKFLOW, encoding="utf-8")
        main(path)
