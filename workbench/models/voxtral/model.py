class Voxtral:
    @classmethod
    def claims(cls, source: str) -> bool:
        return False
