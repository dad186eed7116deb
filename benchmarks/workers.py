"""Times the reader's epoch on one worker and on two, with the same steps.

python benchmarks/workers.py --data DIR [--json]
"""

import argparse
from dataclasses import replace

from reader import TRAINING, Bench, train_stage
from timing import scratch_run, show

from convdoc.config import ScaleConfig, TrainingConfig


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="Doc2Dial's folder")
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--train", type=int, default=18, help="questions")
    parser.add_argument("--batch", type=int, default=6, help="questions per step")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures, training = {}, TRAINING.subset(TrainingConfig, batch_size=options.batch)
    with scratch_run(ScaleConfig()) as run:
        bench = Bench(options.data, options.model)
        asked = bench.asking(run, bench.some(bench.train, options.train))
        for workers in (1, 2):
            own = replace(run, scale=ScaleConfig(workers=workers))
            result = train_stage(own, options.model, asked, "train", training)
            figures[f"seconds_on_{workers}"] = result["seconds"]
            figures[f"start_up_on_{workers}"] = result["start_up"]
    show(figures, options.json)


if __name__ == "__main__":
    main()
