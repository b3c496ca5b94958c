"""The sounds of words that are spelled alike, in espeak-ng's own names for its phonemes.

espeak-ng turns those into each accent's sounds. Where that is not enough, a word has the form
`American|British`.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Heteronym:
    usual: str  # the noun's or adjective's sounds, or those of the commoner sense
    other: str  # the verb's, or those of the rarer sense
    verb_bias: float | None  # added to the grammar's score. None where only the sense decides


# A word, its sounds as a noun or an adjective, and as a verb. An ending of -ate stands for both.
_RARELY_VERBS = """
    abstract 'abstrakt a#bstr'akt        addict 'adIkt a#d'Ikt
    affix 'afIks a#f'Iks                 ally 'alaI a#l'aI
    compact k'0mpakt k@mp'akt            compound k'0mpaUnd k@mp'aUnd
    concert k'0ns3t k@ns'3:t             console k'0nsoUl k@ns'oUl
    consort k'0nsO@t k@ns'O@t            content k'0ntEnt k@nt'Ent
    contract k'0ntrakt k@ntr'akt         desert d'Ez3t dI#z'3:t
    entrance 'Entr@ns Entr'aans          frequent fr'i:kw@nt fri:kw'Ent
    fragment fr'agm@nt fragm'Ent         house h'aUs h'aUz
    impact 'Impakt Imp'akt               incense 'InsEns Ins'Ens
    incline 'INklaIn INkl'aIn            instrument 'Instr@m@nt 'Instr@m,Ent
    interchange 'Int3tS,eIndZ ,Int3tS'eIndZ
    mouth m'aUT m'aUD                    object '0bdZEkt @bdZ'Ekt
    ornament 'O@n@m@nt 'O@n@m,Ent        perfect p'3:fEkt p3f'Ekt
    perfume p'3:fju:m p3fj'u:m           pigment p'Igm@nt pIgm'Ent
    project pr'0dZEkt pr@dZ'Ekt          subject s'VbdZEkt s@bdZ'Ekt
    wind w'Ind w'aInd                    buffet b@f'eI|b'UfeI b'VfI2t
    tears t'i@3z t'e@z
    dove d'Vv d'oUv                      moped m'oUpEd m'oUpt
    appropriate a#pr'oUprI2;-            conglomerate k@Ngl'0m3r-
    deliberate dI#l'Ib3r-                expatriate Eksp'eItrI2;-|Eksp'atrI2;-
    intimate 'IntI#m-                    moderate m'0d3r-
    predicate pr'EdI#k-                  subordinate s@b'O@dI#n-
    syndicate s'IndI#k-                  laminate l'amI#n-
"""
_MOSTLY_NOUNS = """
    abuse a#bj'u:s a#bj'u:z              conflict k'0nflIkt k@nfl'Ikt
    conscript k'0nskrIpt k@nskr'Ipt      contest k'0ntEst k@nt'Est
    contrast k'0ntraast k@ntr'aast       convict k'0nvIkt k@nv'Ikt
    defect d'i:fEkt dI#f'Ekt             discharge d'IstSA@dZ dI2stS'A@dZ
    discount d'IskaUnt dI2sk'aUnt        document d'0kju:m@nt d'0kju:m,Ent
    escort 'EskO@t Esk'O@t               excuse Ekskj'u:s Ekskj'u:z
    export 'Ekspo@t Eksp'o@t             implant 'Implaant Impl'aant
    import 'Impo@t Imp'o@t               increment 'INkrIm@nt 'INkrIm,Ent
    insult 'InsVlt Ins'Vlt               intrigue 'Intri:g Intr'i:g
    misuse mI2sj'u:s mI2sj'u:z           pervert p'3:v3t p3v'3:t
    present pr'Ez@nt prIz'Ent            progress pr'0grEs|pr'oUgrEs pr@gr'Es
    protest pr'oUtEst pr@t'Est           rebel r'Eb@L rI#b'El
    record r'Ek3d|r'EkO@d rI#k'o@d       recount r'i:kaUnt rI#k'aUnt
    refund r'i:fVnd rI#f'Vnd             rerelease r'i:rI#l,i:s r,i:rI#l'i:s
    supplement s'VplIm@nt s'VplIm,Ent    suspect s'VspEkt s@sp'Ekt
    transplant tr'ansplaant transpl'aant transport tr'anspo@t transp'o@t
    upset 'VpsEt Vps'Et                  close kl'oUs kl'oUz
    survey s'3:veI s3v'eI                segment s'Egm@nt sEgm'Ent
    refill r'i:fIl ri:f'Il               torment t'O@mEnt tO@m'Ent
    analyses a#n'al@s,i:z 'ana#l,aIzI#z  diagnoses d,aI@gn'oUsi:z d,aI@gn'oUzI#z
    confines k'0nfaInz k@nf'aInz         wound w'u:nd w'aUnd
    advocate 'adv@k-                     affiliate a#f'IlI2;-
    aggregate 'agrI2g-                   alternate 'O:lt3n@t|O:lt'3:n@t 'O:lt3n,eIt
    approximate a#pr'0ksIm-              associate a#s'oUsI2;-
    conjugate k'0ndZ@g-                  degenerate dI#dZ'En3r-
    delegate d'ElI2g-                    duplicate d'u:plI#k-|dj'u:plI2k-
    elaborate I#l'ab3r-                  estimate 'EstI#m-
    graduate gr'adZu:-                   separate s'Epr@t s'Ep3r,eIt
"""
_EITHER = """
    attribute 'atrIbj,u:t a#tr'Ibju:t    conduct k'0ndVkt k@nd'Vkt
    converse k'0nv3:s k@nv'3:s           decrease d'i:kri:s dI#kr'i:s
    diffuse dI#fj'u:s dI#fj'u:z          extract 'Ekstrakt Ekstr'akt
    increase 'INkri:s INkr'i:s           insert 'Ins3:t Ins'3:t
    live l'aIv l'Iv                      lives l'aIvz l'Ivz
    permit p'3:mIt p3m'It                use j'u:s j'u:z
    reuse ri:j'u:s ri:j'u:z              overuse ,oUv3j'u:s ,oUv3j'u:z
    sow s'aU s'oU
    rewrite r'i:raIt ri:r'aIt            tear t'i@3 t'e@
    animate 'anIm-                       articulate A@t'IkjUl-
    consummate k'0ns@m-                  coordinate koU'O@dI#n-
    postulate p'0stSUl-                  precipitate prIs'IpI#t-
"""
_MOSTLY_VERBS = """
    combine k'0mbaIn k@mb'aIn            compress k'0mprEs k@mpr'Es
    construct k'0nstrVkt k@nstr'Vkt      convert k'0nv3:t k@nv'3:t
    discard d'IskA@d dI2sk'A@d           exploit 'EksplOIt Ekspl'OIt
    implement 'ImplIm@nt 'ImplIm,Ent     invert 'Inv3:t Inv'3:t
    invite 'InvaIt Inv'aIt               overthrow 'oUv3Tr,oU ,oUv3Tr'oU
    produce pr'oUdu:s|pr'0dju:s pr@d'u:s|pr@dj'u:s
    refuse r'Efju:s rI#fj'u:z            reject r'i:dZEkt rI#dZ'Ekt
    resume r'Ez@m,eI|r'Ezju:m,eI rI#z'u:m|rI2zj'u:m
    retard r'i:tA@d rI#t'A@d             transform tr'ansfO@m transf'O@m
    uses j'u:sI#z j'u:zI#z
    correlate k'O2rI2l-|k'0rI2l-         deviate d'i:vI2;-
    initiate In'ISI2;-                   isolate 'aIs@l-
"""
# A word, its commoner sounds, and the rarer ones, which `heteronym_phrases` chooses.
_BY_SENSE = """
    aged 'eIdZd 'eIdZI#d                 axes 'aksi:z 'aksI#z
    bass b'eIs b'as                      blessed bl'Est bl'EsI#d
    bologna b@l'oUnj@ b@l'oUni           bow b'oU b'aU
    celtic k'EltIk s'EltIk               closer kl'oUs3 kl'oUz3
    invalid Inv'alId 'Inv@lId            lead l'i:d l'Ed
    learned l'3:nd l'3:nI#d              minute m'InIt maIn'u:t|maInj'u:t
    nestle n'Es@L n'Esli|n'EsleI         pasty p'eIsti p'asti
    polish p'0lIS p'oUlIS                ravel r'av@L r@v'El
    read r'i:d r'Ed                      reread ri:r'i:d ri:r'Ed
    misread mIsr'i:d mIsr'Ed             proofread pr'u:fri:d pr'u:frEd
    reading r'i:dIN r'EdIN               row r'oU r'aU
    sake s'eIk s'A:keI|s'A:ki
    used j'u:zd j'u:st                   tearing t'e@rIN t'i@3rIN
    bowed b'aUd b'oUd                    bowing b'aUIN b'oUIN
"""


def _entries(table: str, verb_bias: float | None) -> dict[str, Heteronym]:
    entries, cells = {}, iter(table.split())
    for word in cells:
        if (sounds := next(cells)).endswith("-"):
            pair = sounds.replace("-", "@t"), sounds.replace("-", ",eIt")
        else:
            pair = sounds, next(cells)
        entries[word] = Heteronym(*pair, verb_bias)
    return entries


HETERONYMS = {
    **_entries(_RARELY_VERBS, -3.2),
    **_entries(_MOSTLY_NOUNS, -1.2),
    **_entries(_EITHER, 0.2),
    **_entries(_MOSTLY_VERBS, 2.2),
    **_entries(_BY_SENSE, None),
}
