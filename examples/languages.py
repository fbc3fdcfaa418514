"""Tell languages apart by their runs of letters: python languages.py ["some text" ...]"""

import sys

from fastbayes import TextNB

# The last sentence of each is kept for the test.
SENTENCES = {
    "English": [
        "The weather is nice today, so we are going for a walk in the park.",
        "I would like a cup of coffee with milk, and something to eat.",
        "Where can I buy a ticket for the next train to the city?",
        "She thought that the children were still with their friends.",
    ],
    "German": [
        "Das Wetter ist heute schön, also gehen wir im Park spazieren.",
        "Ich möchte eine Tasse Kaffee mit Milch und etwas zu essen.",
        "Wo kann ich eine Fahrkarte für den nächsten Zug in die Stadt kaufen?",
        "Sie dachte, dass die Kinder noch bei ihren Freunden waren.",
    ],
    "French": [
        "Il fait beau aujourd'hui, alors nous allons nous promener dans le parc.",
        "Je voudrais une tasse de café au lait et quelque chose à manger.",
        "Où puis-je acheter un billet pour le prochain train vers la ville ?",
        "Elle pensait que les enfants étaient encore chez leurs amis.",
    ],
    "Spanish": [
        "Hoy hace buen tiempo, así que vamos a dar un paseo por el parque.",
        "Quisiera una taza de café con leche y algo para comer.",
        "¿Dónde puedo comprar un billete para el próximo tren a la ciudad?",
        "Ella pensaba que los niños todavía estaban con sus amigos.",
    ],
    "Russian": [
        "Сегодня хорошая погода, поэтому мы идём гулять в парк.",
        "Я бы хотел чашку кофе с молоком и что-нибудь поесть.",
        "Где можно купить билет на следующий поезд в город?",
        "Она думала, что дети всё ещё у своих друзей.",
    ],
    "Chinese": [
        "今天天气很好，所以我们去公园散步。",
        "我想要一杯加牛奶的咖啡，还要一点吃的。",
        "在哪里可以买到下一班进城的火车票？",
        "她以为孩子们还在他们的朋友那里。",
    ],
    "Japanese": [
        "今日は天気がいいので、公園へ散歩に行きます。",
        "ミルク入りのコーヒーと何か食べるものをください。",
        "町へ行く次の電車の切符はどこで買えますか。",
        "彼女は子どもたちがまだ友だちのところにいると思っていました。",
    ],
    "Thai": [
        "วันนี้อากาศดี เราจึงไปเดินเล่นที่สวนสาธารณะ",
        "ฉันอยากได้กาแฟใส่นมหนึ่งแก้วและอะไรกินสักอย่าง",
        "ฉันจะซื้อตั๋วรถไฟเที่ยวต่อไปเข้าเมืองได้ที่ไหน",
        "เธอคิดว่าเด็กๆ ยังอยู่กับเพื่อนของพวกเขา",
    ],
}

known = {text: language for language, texts in SENTENCES.items() for text in texts[:-1]}
model = TextNB(analyzer="char_wb", ngram_range=(1, 3))
model.fit(list(known), list(known.values()))

if texts := sys.argv[1:]:
    for text, language in zip(texts, model.predict(texts), strict=True):
        print(f"{language}: {text!r}")
else:
    guesses = model.predict([texts[-1] for texts in SENTENCES.values()])
    print(f"{sum(guesses == list(SENTENCES))} of {len(guesses)} new sentences get their language.")
