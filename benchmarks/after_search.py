"""What follows the search of two `svm` trials on all of drama-speeches."""

from benchmarks.measuring import gramtune, print_table


def run(bench):
    study = [bench.study_file("drama-speeches"), "--variant", "svm"]
    gramtune("worker", *study, "--trials", 2)
    print_table(["command", "CPU s", "s on the clock", "GB"], [("`gramtune ensemble`", *gramtune("ensemble", *study))])
