from tests.scoring import toy_extractors  # noqa: F401
