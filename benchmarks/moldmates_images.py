"""From simulated photographs to the right moldmate, among twins and unrelated sheets.

    python benchmarks/moldmates_images.py [DETECTED [FOLDER]]

The first DETECTED of 500 sheets (100 unless given) go through the detector and are the queries.
The others are measured along their true lines, which is quicker. FOLDER keeps the scan.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import archivetool
from archivetool.api.groups import find_moldmate_groups
from archivetool.simulation.paper.mould import Mould
from tests.moldmates.simulated import get_mould_id, write_lines, write_photograph

SHEETS = 500


def simulate_sheets(directory, detected):
    """Moulds come in twins, and each made two sheets."""
    rng, lines = np.random.default_rng(11), []
    for pair in range(SHEETS // 4):
        mould = Mould.random(rng)
        for name, item in ((f"{pair:03}a", mould), (f"{pair:03}b", mould.create_twin(rng))):
            for copy in range(2):
                true_lines = write_photograph(
                    rng, item, directory / "sheets" / f"{name}-{copy}.jpg"
                )
                lines += true_lines if 4 * pair >= detected else []
    return write_lines(directory / "lines.csv", lines) if lines else None


def main(directory, detected):
    results = directory / "results"
    if not results.exists():
        options = {"only": ["chain-lines"], "previews": False, "workers": 1, "scale_tags": "trust"}
        archivetool.scan(
            directory / "sheets",
            results,
            corrections=simulate_sheets(directory, detected),
            **options,
        )
    queries = [f"sheets/{path.name}" for path in sorted((directory / "sheets").iterdir())][
        :detected
    ]
    for proportions in (False, True):
        count = Counter()
        for answer in archivetool.match(results, *queries, proportions=proportions):
            query_label = get_mould_id(answer.query)
            for rank, match in enumerate(answer.matches):
                other = get_mould_id(match.id)
                kind = (
                    "mate"
                    if other == query_label
                    else "twin"
                    if other[:-1] == query_label[:-1]
                    else "unrelated"
                )
                count[kind, "first"] += rank == 0
                count[kind, 1] += match.expected_by_chance <= 1
                count[kind, 0.01] += match.expected_by_chance <= 0.01
        print(f"{answer.coverage}{'; by proportions' * proportions}")
        print("| sheets a query | first | expected_by_chance <= 1 | <= 0.01 |")
        for kind in ("mate", "twin", "unrelated"):
            rates = (f"{count[kind, key] / detected:.3f}" for key in ("first", 1, 0.01))
            print(f"| {kind} | {' | '.join(rates)} |")
    result = [
        {get_mould_id(item.id) for item in group.members}
        for group in find_moldmate_groups(results).groups
    ]
    pure = sum(len(moulds) == 1 for moulds in result)
    print(f"groups: {len(result)} for {SHEETS // 2} moulds, {pure} of them of one mould")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        detected, folder = [*sys.argv[1:], None, None][:2]
        main(Path(folder or scratch), int(detected or 100))
