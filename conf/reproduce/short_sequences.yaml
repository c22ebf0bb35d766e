# F1 against first come, first served, on stretches of two weeks that each begin on an empty machine.
version: 1

workloads: [lublin-256, sdsc-sp2, hpc2n]

replay: {unknown_limit: runtime, overrun: false} # as in the simulators of the papers

periods: {train: 1, window: 14d} # nothing is searched

baselines: [easy, f1]
