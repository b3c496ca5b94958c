// Which voices a typed filter finds.
const SEXES = [
  ["man", "men", "male", "males"],
  ["woman", "women", "female", "females"],
];
const languageNames = new Intl.DisplayNames(["en"], { type: "language" });

export function languageName(code) {
  try {
    return languageNames.of(code.replace("_", "-"));
  } catch {
    return code || "Other";
  }
}

const fold = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{Mn}/gu, "")
    .toLowerCase();

/** Every word must be somewhere in the voice's text. "man" and "male" must be whole words. */
export function matcher(query) {
  const wanted = fold(query).match(/[^\s,]+/g) ?? [];
  return ({ name, description, kind, language }, model) => {
    const text = fold([name, description, kind, language, languageName(language), model].join(" "));
    const words = text.split(/[^\p{L}]+/u);
    return wanted.every((word) => {
      const synonyms = SEXES.find((each) => each.includes(word));
      return synonyms ? synonyms.some((each) => words.includes(each)) : text.includes(word);
    });
  };
}
