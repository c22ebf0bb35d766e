"""What stages of several roles share: jobs' demands, classes and waits, and places in the random stream."""
