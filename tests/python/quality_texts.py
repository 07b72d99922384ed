"""Instructions with answers, written by a language model for test_quality.py."""

PAIRS = [
    (
        "Explain why bread rises.",
        "Yeast feeds on the sugars in the flour and gives off carbon dioxide. The gas is trapped "
        "by a net of gluten, so the dough swells. In the oven the bubbles grow once more, until "
        "the heat kills the yeast and sets the crumb.",
    ),
    (
        "translate English to German: My sister missed the last train, so she spent the night in "
        "a small hotel near the station and called us the next morning.",
        "Meine Schwester hat den letzten Zug verpasst, also verbrachte sie die Nacht in einem "
        "kleinen Hotel in der Nähe des Bahnhofs und rief uns am nächsten Morgen an.",
    ),
    (
        "A farmer has 14 hens. Each lays 5 eggs a week, and he sells them in boxes of 10. How "
        "many boxes does he sell in 4 weeks? Think step by step.",
        "The hens lay 14 * 5 = 70 eggs a week. In 4 weeks they lay 70 * 4 = 280 eggs. That fills "
        "280 / 10 = 28 boxes. The answer is 28.",
    ),
    (
        "summarize: The harbour bridge will close for nine weeks from March while its cables are "
        "replaced, the council said on Monday. Buses will be sent through the tunnel, and a free "
        "ferry will carry cyclists. Shop owners on the south bank fear that they will lose their "
        "spring trade, and have asked for lower rents until the work is done.",
        "The harbour bridge is to shut for nine weeks of repairs, and traders who expect fewer "
        "customers want their rents cut.",
    ),
    (
        "Write a short story about a lighthouse.",
        "The keeper had not seen a ship for eleven days when the radio crackled. A girl's voice "
        "asked whether anyone could hear her. He climbed the stairs two at a time, wiped the salt "
        "from the glass and turned the lamp towards the rocks, where a red sail was tipping into "
        "the waves.",
    ),
    (
        "translate English to French: The library opens at nine, but you must return the books "
        "before the end of the month if you do not want to pay a fine.",
        "La bibliothèque ouvre à neuf heures, mais vous devez rendre les livres avant la fin du "
        "mois si vous ne voulez pas payer une amende.",
    ),
    (
        "Write a one-star review of a kettle.",
        "It leaked from the first day, and the lid sticks so badly that I scalded my hand. The "
        "water tastes of plastic even after ten boils. Customer service never answered my emails. "
        "Save your money and buy another brand.",
    ),
    (
        "Premise: Two children are building a snowman in the garden. Hypothesis: It is a hot "
        "summer day. Does the premise entail the hypothesis? Give a reason.",
        "A snowman needs snow, and snow melts on a hot day, so it cannot be summer. The answer is "
        "no.",
    ),
    (
        "How does a hash table find a key?",
        "It turns the key into a number and uses that number as an index into an array. If two "
        "keys land in the same place, it follows a list or tries the next slot. As long as the "
        "array is not too full, a lookup takes constant time on average.",
    ),
    (
        "Write an email that asks to move a meeting.",
        "Dear Ms Okafor, I am sorry, but I have to see the dentist on Thursday morning. Could we "
        "meet on Friday at two instead? I will send you the sales figures beforehand, so that we "
        "can keep it short. Kind regards, Daniel",
    ),
    (
        "Why did towns grow along rivers?",
        "Rivers gave people water to drink, fish to eat and fertile soil after each flood. Before "
        "there were good roads, boats were by far the cheapest way to move grain and timber, so "
        "markets sprang up wherever a river could be crossed.",
    ),
    (
        "Give a recipe for tomato soup.",
        "Fry a chopped onion and two cloves of garlic in olive oil. Add a kilo of ripe tomatoes, "
        "a cup of stock and a pinch of sugar. Simmer for twenty minutes, blend until smooth, and "
        "season with salt, pepper and basil.",
    ),
]
