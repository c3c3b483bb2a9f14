"""Compare the CPU time from file to sidecar with that of another installation, on one thread.

python benchmarks/against_release.py OTHER_PYTHON ANALYSES IMAGE...

ANALYSES is a value of `--only`, or `default`. The first image loads the models, and is not timed.
"""

import os
import subprocess
import sys

MEASUREMENT_SCRIPT = """
import sys, tempfile, time
import archivetool
analyses, first_image, *images = sys.argv[1:]
options = {"device": "cpu"} | ({} if analyses == "default" else {"only": analyses})
with tempfile.TemporaryDirectory() as directory:
    archivetool.detect(first_image, directory, **options)
    started = time.process_time()
    for image in images:
        archivetool.detect(image, directory, **options)
    print((time.process_time() - started) / len(images))
"""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def start_measurement(python, arguments, python_path):
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1") | {"PYTHONPATH": python_path}
    command = [python, "-P", "-c", MEASUREMENT_SCRIPT, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)


def main(other_python, *arguments):
    processes = [
        start_measurement(sys.executable, arguments, os.environ.get("PYTHONPATH", "")),
        start_measurement(other_python, arguments, ""),
    ]
    seconds, other_seconds = (float(process.communicate()[0]) for process in processes)
    print(
        f"{1000 * seconds:.0f} ms an image, against {1000 * other_seconds:.0f} ms: "
        f"{other_seconds / seconds:.2f} times as fast"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 4 else sys.exit(__doc__)
