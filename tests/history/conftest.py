from tests.simulation.conftest import toy_engine

__all__ = ["toy_engine"]
