from tests.experiments.studies import own, study  # noqa: F401
