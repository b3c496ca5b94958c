"""Names that settle how a numeral or an abbreviation beside them is read."""

RULERS = frozenset(
    """Alexander Benedict Catherine Charles Clement Constantine Edward Elizabeth Felipe Ferdinand
    Francis Frederick George Gregory Henry Innocent Ivan James John Leo Louis Mary Napoleon Nicholas
    Paul Peter Philip Pius Ramses Richard Wilhelm William""".split()
)
GIVEN = RULERS | frozenset(
    """Aaron Adam Alan Albert Alfred Andrew Anthony Arthur Benjamin Bill Bob Brian Bruce Carl Carlos
    Christopher Clarence Daniel David Dennis Donald Douglas Earl Edwin Eric Ernest Eugene Frank Fred
    Gary Gerald Harold Harry Herbert Howard Jack Jacob Jason Jeffrey Jim Joe Jonathan Jose Joseph
    Joshua Juan Ken Kenneth Kevin Larry Lawrence Leonard Marcus Mark Martin Matthew Michael Oliver
    Patrick Ralph Raymond Robert Roger Ronald Roy Russell Samuel Scott Stephen Steven Theodore
    Thomas Timothy Tom Vincent Walter Warren""".split()
)
SAINTS = GIVEN | frozenset(
    """Agnes Albans Andrews Ann Anne Augustine Austell Barbara Barts Bernard Brigid Cecilia Clair
    Claire Clare Cloud Croix Denis Edmunds Etienne Germain Giles Helena Helens Ignatius Ives Jean
    Jerome Joan Johns Jude Kilda Kitts Laurent Lucia Lucie Lucy Luke Malo Margaret Marie Moritz Olaf
    Pancras Pete Petersburg Pierre Regis Sebastian Teresa Tropez Valentine""".split()
)
STREETS = frozenset(
    """Baker Bay Bond Bourbon Broad Canal Church Downing Elm Fleet High King Main Maple Market Mill
    Oak Oxford Park Pine Queen Regent Sesame State Wall Water""".split()
)
AFTER_STREETS = frozenset(
    """Bakery Bank Band Bridge Cafe Center Church Clinic Exit Fair Ferry Gallery Garage Hotel
    Journal Library Mall Market Park Pier School Station Theater Theatre Tunnel""".split()
)
BOOKS = frozenset(
    """Acts Amos Chronicles Colossians Corinthians Daniel Deuteronomy Ecclesiastes Ephesians Esther
    Exodus Ezekiel Ezra Galatians Genesis Habakkuk Haggai Hebrews Hosea Isaiah James Jeremiah Job
    Joel John Jonah Joshua Judges Kings Lamentations Leviticus Luke Malachi Mark Matthew Micah Nahum
    Nehemiah Numbers Peter Philippians Proverbs Psalm Psalms Quran Revelation Romans Ruth Samuel
    Surah Thessalonians Timothy Titus Zechariah Zephaniah""".split()
)
