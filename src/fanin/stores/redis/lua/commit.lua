-- The rest of a commit, in the order of Batch's fields. Redis keeps the writes of a script that fails, so all
-- that can refuse the batch comes before the first write.

local MOST_WOKEN = 1000
local NONE = {}
local decisions, refused, packed_rows = {}, {}, {}

local function decide(field, value)
  local list = decisions[field] or {}
  decisions[field] = list
  list[#list + 1] = value
end

local function wake(most)
  make_all_ready(call('ZRANGE', prefix .. 'parked', '-inf', request.claim.now, 'BYSCORE', 'LIMIT', 0, most))
  save()
end

-- Returns whether any mail is left.
local function delete_mail(id, through)
  local key = prefix .. 'mail:' .. id
  local first = call('LINDEX', key, 0)
  while first and tonumber(first) <= through do
    write('LTRIM', key, 2, -1)
    first = call('LINDEX', key, 0)
  end
  return first ~= false
end

local function accepts_foreign(id, position, mail_read)
  return rows[id] and not rows[id][OWNER]
    and call('LLEN', prefix .. 'journal:' .. id) == position
    and (tonumber(call('LINDEX', prefix .. 'mail:' .. id, -2)) or 0) <= mail_read
end

local function leave(row, has_mail, status, lane, fingerprint, wake_at, ended_at, note)
  local reindex = status ~= 'running' or row[STATUS] ~= 'running'
  lift(row)
  if reindex then unindex(row) end
  row[STATUS], row[LANE], row[FINGERPRINT], row[NOTE] = status, lane, fingerprint, note
  row[OWNER], row[ENDED_AT] = false, ended_at or false
  row[WAKE_AT] = status == 'running' and (has_mail and NOW or wake_at) or false
  if reindex then index(row) end
  place(row)
end

local function refuse(id)
  refused[id] = true
  decide('refused', id)
end

local function apply_write(mailed, id, position, chunk, mail_read, foreign, status, ...)
  if foreign and not accepts_foreign(id, position, mail_read) then return refuse(id) end
  local has_mail = (foreign or mailed[id]) and delete_mail(id, mail_read)
  if chunk then write('RPUSH', prefix .. 'journal:' .. id, ARGV[chunk]) end
  if status and status ~= 'running' and has_mail then return refuse(id) end
  if status then leave(rows[id], has_mail, status, ...) end
  if mailed[id] and (status or not has_mail) then remove('SREM', mailed_key, id) end
end

local function apply_writes(writes)
  local mailed = {}
  for _, id in ipairs(worker and call('SMEMBERS', mailed_key) or NONE) do mailed[id] = true end
  for _, fields in ipairs(writes) do apply_write(mailed, unpack(fields, 1, 11)) end
end

local function apply_creates(creates)
  local before = tonumber(call('HGET', counters_key, 'run')) or 0
  local serial, workflows = before, {}
  for i, row in ipairs(creates.rows) do
    local id = row[ID]
    if refused[creates.after[id]] then -- It depended on a write that did not happen.
    elseif rows[id] then
      decide('existing', id)
    else
      serial = serial + 1
      row[SERIAL], rows[id], workflows[row[WORKFLOW]] = serial, row, true
      call('RPUSH', prefix .. 'journal:' .. id, ARGV[creates.chunks + i])
      if row[FAMILY] then add('SADD', prefix .. 'family:' .. row[FAMILY], id) end
      index(row)
      place(row)
    end
  end
  for workflow in pairs(workflows) do add('SADD', prefix .. 'workflows', workflow) end
  if serial > before then write('HSET', counters_key, 'run', serial) end
end

local function apply_offers()
  for _, offer in ipairs(request.offers or NONE) do
    post_offer(offer[1], offer[2], offer[3], offer[4], ARGV[offer[5]])
  end
  for _, key in ipairs(request.withdrawn or NONE) do
    local offer = offer_of(key)
    if offer and offer.taker then
      write('SADD', prefix .. 'revoked:' .. offer.taker, key)
    elseif offer then
      return_offer(key, offer)
    end
  end
  for _, key in ipairs(request.settled or NONE) do
    local offer = offer_of(key)
    if offer and offer.taker == worker then delete_offer(key, offer) end
  end
end

local function apply_asks(asks)
  local now = clock()
  local full = {}
  for _, ask in ipairs(asks) do
    local met, wait = ask_permits(worker, ask.holder, ask.needs, now, full)
    if met then decide('granted', ask.holder) end
    if wait then decisions.permit_in = math.min(decisions.permit_in or wait, wait) end
  end
  for key in pairs(full) do decide('full', key) end
end

local function own(ids)
  local inboxes = {}
  load(ids)
  for _, id in ipairs(ids) do
    local row = rows[id]
    if row and row[WAKE_AT] == NOW then
      lift(row)
      row[OWNER], row[WAKE_AT], row[NOTE] = worker, false, ''
      packed_rows[id] = place(row)
      inboxes[#inboxes + 1] = prefix .. 'mail:' .. id
      decide('claimed', id)
    end
  end
  -- Few runs have mail, and one call can say that none of these has.
  if #inboxes == 0 or (#inboxes <= SLICE and call('EXISTS', unpack(inboxes)) == 0) then return end
  for _, id in ipairs(ids) do
    if packed_rows[id] and call('EXISTS', prefix .. 'mail:' .. id) == 1 then add('SADD', mailed_key, id) end
  end
end

local function apply()
  for _, put in ipairs(request.puts or NONE) do
    local key = prefix .. 'catalog:' .. put[1]
    if put[3] then write('HSET', key, put[2], ARGV[put[3]]) else write('HDEL', key, put[2]) end
  end
  if request.appends then
    append_all()
    changed = true
  end
  if request.writes then apply_writes(request.writes) end
  if request.creates then apply_creates(request.creates) end
  save()
  for i, message in ipairs(request.messages or NONE) do
    if not deliver(message[1], ARGV[message[2]]) then decide('undelivered', i - 1) end
  end
  apply_offers()
  save()
  for _, permit in ipairs(request.freed or NONE) do free_permit(permit[1], permit[2]) end
  if request.asks then apply_asks(request.asks) end
  local take, claim = request.take, request.claim
  for _, key in ipairs(take and queue_front('offered:', take.lanes, take.count) or NONE) do
    take_offer(key, worker)
    decide('taken', key)
  end
  if claim then
    wake(-1)
    own(queue_front('ready:', claim.lanes, claim.count - #(decisions.taken or NONE), claim.above))
    own(claim.ids)
    save()
  end
  for _, notice in ipairs(request.notices or NONE) do write('PUBLISH', request.channel, notice) end
end

local function reply(outcome, decided)
  local taken, claimed, mail = {}, {}, {}
  for i, key in ipairs(decisions.taken or NONE) do
    local offer = offer_of(key)
    taken[i] = {pack({key, offer.run, offer.lane, offer.priority}), call('HGET', offer_data_key, key)}
  end
  for i, id in ipairs(decisions.claimed or NONE) do
    claimed[i] = {packed_rows[id] or pack(row_of(id)), call('LRANGE', prefix .. 'journal:' .. id, 0, -1)}
  end
  for i, id in ipairs(worker and call('SMEMBERS', mailed_key) or NONE) do
    mail[i] = {id, call('LRANGE', prefix .. 'mail:' .. id, 0, -1)}
  end
  local revoked = worker and call('SMEMBERS', revoked_key) or NONE
  local next_wake = request.claim and call('ZRANGE', prefix .. 'parked', 0, 0, 'WITHSCORES')[2] or false
  if decided == '' and #mail == 0 and #revoked == 0 and not next_wake then return outcome end
  return {outcome, decided, taken, claimed, mail, revoked, next_wake}
end

if repeated then
  local decided = call('HGET', worker_key, 'decisions')
  if decided ~= '' then decisions = cmsgpack.unpack(decided) end
  return reply(REMEMBERED, decided)
end

local guard = request.guard
if guard and call('HGET', prefix .. 'catalog:' .. guard[1], guard[2]) ~= (guard[3] and ARGV[guard[3]] or false) then
  return REJECTED
end
if request.notices and not redis.acl_check_cmd('PUBLISH', request.channel, '') then
  return redis.error_reply('NOPERM this user may not publish to ' .. request.channel)
end
load(request.touched or NONE)
for _, fields in ipairs(request.writes or NONE) do
  local id, foreign, status = fields[1], fields[5], fields[6]
  if status and not foreign and not (rows[id] and rows[id][OWNER] == worker) then
    return redis.error_reply('ERR a worker tried to leave a run that it does not own')
  end
end
-- A claim must see every run that is due. A crowd of them is woken over several calls, with other clients between.
if request.claim and call('ZCOUNT', prefix .. 'parked', '-inf', request.claim.now) > MOST_WOKEN then
  wake(MOST_WOKEN)
  return STILL_WAKING
end

apply()
local decided = next(decisions) and pack(decisions) or ''
if worker and (changed or request.resent or request.idle ~= tonumber(last[1])) then
  remember(decided)
  return reply(REMEMBERED, decided)
end
return reply(UNCHANGED, decided)
