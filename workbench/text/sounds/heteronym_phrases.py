"""The phrases and topics that settle a heteronym's sound, whatever the grammar suggests.

Each is a regular expression for whole words of the segment in lower case. In it, `_` is the
heteronym, and `#` the heteronym with a capital inside a sentence. White space stands for a space
or a hyphen, and is ignored beside `|`. A word's `USUAL` phrases are tried before its `OTHER` ones.
"""

_BE = """(be|am|is|are|was|were|been|being|\\w+'(m|re)|(he|she|it)'s|seem\\w*|feel\\w*|felt|
    remain\\w*|look\\w*|very|quite|perfectly)( not| \\w+ly)?"""
_FISH = """fish\\w*|anglers?|trout|perch|pike|catfish|bluegill|crappie|walleye|salmon|carp|bait|
    lures?|lakes?|ponds?|rivers?|species|caught|grilled|fillets?"""
_METALS = """zinc|copper|tin|mercury|cadmium|arsenic|silver|iron|antimony|bismuth|nickel|ores?|
    alloys?|solder|toxic\\w*|smelt\\w*|metals?"""
_OF_LEAD = """pipes?|paint|poisoning|acid|free|based|pencils?|shot|weights?|oxide|bullets?|levels?|
    exposure|mines?|mining|crystal|balloon|sulf\\w+|shield\\w*|lined|content"""
_FILES = "data|files?|contacts|settings|all|to|as|from"
_ARCHERY = "arrows?|archer\\w*|strings?|violins?|cellos?|fiddles?|ribbons?|hair|quiver|swords?"
_SHIPS = """ships?|boats?|vessels?|stern|hull|deck|torpedo\\w*|starboard|port|keel|submarines?|
    aft|waterline|sank|mast|anchor|guns?|yachts?|canoes?|amidships|audience|applause|curtsy"""
_OWNER = "(my|your|his|her|its|our|their)"

USUAL = {
    "bass": "_ (guitar\\w*|players?|drums?|lines?|clef|solos?|voice)|(double|on|electric) _",
    "bow": "_ (ties?|and arrows?|strings?|windows?|legged|street)|(tie|tied|ties) (\\w+ ){1,3}_",
    "close": """(?<!click )(?<!press )(?<!tap )_ to|_ by(?! \\w)|
        _ (enough|friends?|calls?|together|behind|attention|contacts?|ties|relat\\w+|family|race|
        inspection|examination|range|encounters?|ups?|one|but|air|combat|co\\w+tion)|
        (come|comes|came|coming|stay|keep \\w+|hold \\w+|up|too|so|very|how) _""",
    "dove": "(a|the) (\\w+ )?_",
    "lead": f"""(will|would|can|could|may|might|must|take\\w*|took|the|a) _(?! ({_OF_LEAD})\\b)|
        _ (us|me|them|him|you|the|singer|vocal\\w*|role)""",
    "live": """(go|goes|going|went|gone|broadcast\\w*|stream\\w*|air\\w*|perform\\w*|play\\w*|
        record\\w*|televised|shown|sung|sang) _|(watch|see|saw|do|hear)\\w* it _|
        (?<!to )_ (music|albums?|shows?|performances?|
        stream\\w*|concerts?|chat|demo|coverage|updates?|audience|action|versions?)""",
    "lives": f"({_OWNER}|the|saves?|saving|claim\\w*|cost|lost|nine|many|of|\\w+ed|daily|human) _",
    "minute": """(one|two|three|five|ten|\\w+teen|\\w+ty|per|last|every|each|any) _|
        (a|this|the) _(?! (amount|quantit|detail|trace|partic|fraction))""",
    "polish": "(nail|shoe|furniture) _|_ (the|your|my|it|off|up)",
    "reading": "_ (rooms?|lists?|the|a)",
    "sake": "_s? of|for (\\S+ ){1,3}_|(\\w+'s|own|goodness|gods|heavens|name)'? _",
    "sow": "pigs?|piglets?|boars?|swine|litters?|farrow\\w*",
    "tear": """_ (gas\\w*|ducts?|drops?|glands?|film|stained|jerk\\w*|rolled|ran|fell|slid)|
        (shed\\w*|single|wip\\w+( away)?) (a )?_|_ (in|to|from) \\w+ eyes?""",
    "use": "(make|makes|made|making) (\\w+ )?_ of|(in|of|for|no) _|_ cases?",
    "used": """(is|are|was|were|be|been|being|\\w+ly|often|also|then|not|it's) _ to
        (?!\\w+ing\\b|(it|this|that|the|a|him|her|them|me|you)\\b)\\w+""",
    "wind": "_ (speeds?|power|farms?|turbines?|energy|blow\\w*|blew|instruments?|tunnels?)",
    "wound": "(to|will|would|can|could|may|might|the|a|an|flesh|gunshot|stab|open|head) _",
}
OTHER = {
    "aged": "(the|an|his|her|my|their|our) _(?! (cheese|wine|beef|whisk))",
    "axes": """(stone|hand|battle|war|bronze|iron|ice|pick|throwing|flint|with) _|
        swords?|knives|spears?|hammers?|weapons?|tools?|chop\\w*|saws?|picks|clubs|shovels|
        wood\\w*|trees?|sharpen\\w*|blades?|wield\\w*|armed|_ (\\w+ )?(jobs|staff)""",
    "bass": f"(sea|striped|largemouth|smallmouth|black|rock|spotted|white) _|{_FISH}",
    "blessed": """#|(the|a|this|that|of|most|\\w+'s) _|^_ (?!with|by)\\w+|
        _ (virgin|sacrament|event|relief|memory)""",
    "bologna": "sandwich\\w*|sausages?|slices?|cheese|ham|salami|fried|mustard|lunch\\w*",
    "bow": f"""_ (down|out|to|before|low|deeply|wow|{_OWNER})|(take|takes|took|taking) (a|\\w+) _|
        (to|will|would|must|should|shall|not|never|please|they|we|i|you|deep|low|polite) _|
        ^(?!.*\\b({_ARCHERY})\\b).*\\b({_SHIPS})|the _ (of|section|was|and)""",
    "bowed": "_ (strings?|instruments?|legs|psaltery)",
    "bowing": "violins?|cellos?|violas?|fiddles?",
    "celtic": """_ (f ?c|park|football|fans?|won|beat|signed|players?|manager)|
        (boston|glasgow|for|against|joined|at|with|to|from) _(?! [a-z]{5})|rangers|
        club|matche?s?|season|cup|goals?|football\\w*""",
    "close": """(the|its) _ of|(to|at) (a|the) _(?! (?!(in|on|with|of|and|by|after|when|at)\\b)\\w)|
        ^_ \\w+|(click|press|tap|select|choose|hit)( on)? _|_ (down|at (noon|midnight))""",
    "closer": "(door|deal|the team's|season|album) _(?! to)",
    "content": f"{_BE} _(?! (that|which|from|of|creat))|heart's _|_ (to (\\w+ )?(be|stay|let|sit))",
    "dove": "_ (into|in|under|off|down|for|through|behind|headfirst|deep|straight|right)",
    "export": f"^_ ({_FILES})",
    "import": f"^_ ({_FILES})",
    "invalid": """(an|the|his|her) _(?! (?!(and|for|in|who|from|by|with|to|at)\\b)\\w)|
        _ (mother|father|wife|husband|son|daughter|sister|aunt|chair|carriage|pension|soldiers?)""",
    "lead": f"""_ ({_OF_LEAD})|{_METALS}|
        (made of|molten|pencil|heavy as|contains?|containing|exposure to|levels? of) _""",
    "learned": """(a|the|my|most|very|his|our|many|and) _ (man|men|friends?|scholars?|judges?|
        counsel|professors?|colleagues?|people)|_ (societ\\w+|journals?|professions?)""",
    "live": "let _|(?<!is )(?<!are )(?<!re )_ (in|here|there|near|alone|together|happily)",
    "lives": "_ (in|with|on|at|near|here|there|alone|next)",
    "minute": """_ (amounts?|quantit\\w+|details?|traces?|particles?|differences?|changes?|scale|
        fractions?|examination|sea|species|organisms?|hairs|teeth|size)|
        (is|are|was|were|very|so|most|extremely|of|with|in) _(?! (hand|by))""",
    "nestle": "#|^_(?! (in|into|the|down|up|close|against)\\b)|_'s",
    "pasty": """cornish|cornwall|meat|beef|pies?|pastry|bak\\w+|fill\\w+|ate|eat\\w*|shops?|#|
        (a|the) _(?! (?!(is|are|was|and|or|for|in|with)\\b)\\w)""",
    "polish": "#|^_ \\w+",
    "ravel": "#|^_",
    "reading": """(in|at|to|from|near|of|for|against|between|joined) #(?! (and writing|comp))|
        _(,)? (berkshire|pennsylvania|massachusetts|railroad|festival|station|abbey|f ?c)""",
    "record": "^_ (audio|videos?|sound|now|new|calls?|messages?|voice|screen)",
    "row": """(had|have|having|caus\\w+|spark\\w+) (a|an|another) (\\w+ )?_(?! of)|
        (blazing|furious|bitter|diplomatic|political|family|almighty) _|_ (erupt\\w*|broke out)""",
    "sake": "_",
    "tear": """wear and _|_ (up|down|apart|off|open|away|out|into|through|in)|
        (ligament|muscle|acl|meniscus|cuff|tendon|hamstring|small|partial) _|
        ligaments?|knee|shoulder|injury|surgery|fabric|paper|on a _""",
    "tears": "_ (up|down|apart|off|open|through)",
    "tearing": "eyes (\\w+ ){0,2}_|_ up(?! (the|a|an|my|your|his|her|its|our|their)\\b)",
    "upset": f"({_BE}|so|too|get\\w*|got|an?(?= _ stomach)) _",
    "used": "_ to",
    "wind": f"""(?<!the )_ (up|down)(?! to)|_ {_OWNER} way|
        ^_ (the|it|your)|(road|path|trail|river|route|street)s? (\\w+ )?_""",
    "wound": f"""_ (up|down|around|round|through|back|tight\\w*|{_OWNER} way)|
        (tightly|loosely|wire|hand|be|is|are|was|were|been) _""",
}
