"""What follows the search of two `svm` trials on all of drama-speeches, beside the first release."""

from benchmarks.measuring import gramtune, print_table, unpacked_release


def run(bench):
    study = [bench.study_file("drama-speeches"), "--variant", "svm"]
    gramtune("worker", *study, "--trials", 2)
    released, ours = (gramtune("ensemble", *study, source=source) for source in (unpacked_release(), None))
    ratios = [new / old for new, old in zip(ours, released, strict=True)]
    print_table(
        ["`gramtune ensemble`", "CPU s", "s on the clock", "GB"],
        [("first release", *released), ("now", *ours), ("ratio", *ratios)],
    )
