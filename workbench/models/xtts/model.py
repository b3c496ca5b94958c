class Xtts:
    @classmethod
    def claims(cls, source: str) -> bool:
        return False
