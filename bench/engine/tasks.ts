// What drafting, constrained decoding and batches are timed on. The drafter was not tuned on any of these.

/** Three prompts of each kind: one for each round. */
export const DRAFTING: Record<string, readonly string[]> = {
  editing: [
    `Fix the spelling mistakes in this text. Reply with the corrected text only.

The comunity garden opens at eight on Saturday. Please bring your own gloves, becuase the shed was flooded last week and most of ours were thrown away. We will plant beans along the north fence, repair the compost bins and paint the gate. Children are welcome, but they must stay with an adult near the pond. Lunch will be provded at noon.`,
    `Rename the variable "t" to "total" in this function. Reply with the code only.

function orderPrice(items, discount) {
  let t = 0;
  for (const item of items) {
    if (item.inStock) {
      t += item.price * item.quantity;
    }
  }
  if (discount > 0) {
    t -= t * discount;
  }
  return Math.round(t * 100) / 100;
}`,
    `Rewrite this email with the meeting moved from Tuesday to Friday. Keep the rest as it is.

Dear Ms Okafor, thank you for sending the revised floor plans. I have shared them with our surveyor, who has a few questions about the drainage behind the kitchen. Could we meet at the site on Tuesday at ten to go through them? I will bring the soil report and the quotes from both builders. Kind regards, Daniel Reyes`,
  ],
  extraction: [
    `Copy out every sentence of this notice that holds a deadline.

The library will move to Mill Street this spring. All borrowed books must be returned to the old building by the third of March. The new reading room has twice as many desks. Requests to keep a locker must reach the front desk by the tenth of March. Parking is free for the first hour. Volunteers who can help to pack the archive should sign the list by the end of February.`,
    `Give the customer's name, address, product and problem as JSON.

Hello, this is Margarethe Lindqvist. Last month I ordered the Aurora 900 stainless steel espresso machine, and it was delivered to 48 Harbour View Terrace, Port Ellison. Since Monday the steam wand leaks from its joint whenever the boiler is hot. I would like a replacement.`,
    `List each person in these minutes with the task that they agreed to do.

The committee met on Thursday. Priya Raman agreed to book the school hall for the autumn concert. After some talk about costs, Tom Whitfield agreed to ask three printers for a quote on the posters. Elena Sokolova agreed to write to the parents of the junior choir. Lastly, Marcus Obi agreed to check the insurance for the hired piano.`,
  ],
  'free writing': [
    'Write a short story about a girl who finds a map inside an old radio.',
    'Explain to a curious child why the sea is salty.',
    'Write a blog post on the pleasures of walking to work in winter.',
  ],
};

/**
 * Chats with long answers. They differ from their first word, so that none can reuse another's cache, and
 * each is 28 tokens, so that a peer has nothing to pad.
 */
export const BATCHED: readonly (readonly [system: string, question: string])[] = [
  ['Be a storyteller.', 'Write a long story about a lost dog.'],
  ['Act as a teacher.', 'Explain in detail how plants make their food.'],
  ['You are a cook.', 'Give a full recipe for a vegetable soup.'],
  ['Help a tourist.', 'Plan a week in Italy, day by day.'],
  ['Write as a historian.', 'Describe the rise and fall of ancient Rome.'],
  ['Answer as a coach.', 'List ten ways to train for a marathon.'],
  ['Think like an engineer.', 'Explain step by step how bridges are built.'],
  ['Play a film critic.', 'Write a long essay on early silent films.'],
];

const text = { type: 'string' };
const object = (properties: object): object => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

/** In a long string the grammar forces nothing, so every token pays for a mask and none is free. */
export const CONSTRAINED: Record<string, { prompt: string; jsonSchema: object }> = {
  'one long string': {
    prompt: 'Write a long story about a clockmaker, as JSON with the key "story".',
    jsonSchema: object({ story: text }),
  },
  'nested records': {
    prompt: 'Invent five novels, as JSON: "books", each with a title, an author, a year and a genre.',
    jsonSchema: object({
      books: {
        type: 'array',
        minItems: 5,
        items: object({
          title: text,
          author: text,
          year: { type: 'integer' },
          genre: { enum: ['mystery', 'romance', 'fantasy', 'history'] },
        }),
      },
    }),
  },
};
