# Flags for local development. Each save reaches running clients.
# yaml-language-server: $schema=../sdk/flag-file.schema.json
flagValues:
  max-items: 25

flags:
  new-checkout:
    on: true
    variations: [false, true]
    offVariation: 0
    fallthrough: {variation: 0}
    rules:
      - variation: 1
        clauses: [{attribute: plan, op: in, values: [pro]}]
