from hum_plugin.toy import Toy


class NoVoices(Toy):
    @classmethod
    def claims(cls, source):
        raise KeyError(source)

    def voices(self):
        raise OSError("its voices are on another disk")
