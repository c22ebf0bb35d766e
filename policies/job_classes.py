from policies.common.job_classes import BATCH_CLASSES, by_class  # noqa: F401
