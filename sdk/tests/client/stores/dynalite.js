// DynamoDB on a free loopback port, which it prints. With the argument `stingy`, it does only half
// of each batch, as a table that is short of capacity does.
const http = require('node:http')
const dynalite = require('dynalite')

const database = dynalite({ createTableMs: 0 })
const [answer] = database.listeners('request')

// Returns what is left undone, in the form that the answer has it.
function halve(operation, request) {
  const [[table, batch]] = Object.entries(request.RequestItems)
  const list = batch.Keys ?? batch
  const rest = list.splice(Math.ceil(list.length / 2))
  if (rest.length === 0) return {}
  return operation.endsWith('BatchGetItem')
    ? { UnprocessedKeys: { [table]: { ...batch, Keys: rest } } }
    : { UnprocessedItems: { [table]: rest } }
}

async function answerHalf(request, response) {
  const { 'x-amz-target': operation } = request.headers
  if (!operation.includes('Batch')) return answer(request, response)
  const body = JSON.parse(Buffer.concat(await request.toArray()))
  const undone = halve(operation, body)
  const { 'content-length': _, ...headers } = request.headers
  const options = { host: '127.0.0.1', port: database.address().port, method: 'POST', headers }
  http.request(options, async done => {
    const result = JSON.parse(Buffer.concat(await done.toArray()))
    response.writeHead(done.statusCode, { 'content-type': done.headers['content-type'] })
    response.end(JSON.stringify({ ...result, ...undone }))
  }).end(JSON.stringify(body))
}

// It also hands out credentials, as the agent beside a container does.
function handOutCredentials(response) {
  const Expiration = new Date(Date.now() + 3_600_000).toISOString()
  response.end(JSON.stringify({ AccessKeyId: 'a', SecretAccessKey: 'b', Token: 'c', Expiration }))
}

database.listen(0, '127.0.0.1', () => {
  const serve = process.argv[2] === 'stingy' ? answerHalf : answer
  const front = http.createServer((request, response) =>
    request.url === '/credentials' ? handOutCredentials(response) : serve(request, response))
  front.listen(0, '127.0.0.1', () => console.log(front.address().port))
})
