-- Rows, and the place where each running run is kept: owned, ready or parked.

local runs_key, counters_key = prefix .. 'runs', prefix .. 'counters'
local rows = {} -- Those that this script has seen, with false for an unknown run.
local ready_change = 0

local function load(ids)
  for first = 1, #ids, SLICE do
    local found = call('HMGET', runs_key, unpack(ids, first, math.min(first + SLICE - 1, #ids)))
    for i = 1, #found do
      local id = ids[first + i - 1]
      if rows[id] == nil then rows[id] = found[i] and cmsgpack.unpack(found[i]) end
    end
  end
end

local function row_of(id)
  if rows[id] == nil then load({id}) end
  return rows[id]
end

-- To move a run: lift it, change its row, and place it.
local function lift(row)
  if row[OWNER] then
    remove('SREM', prefix .. 'owned:' .. row[OWNER], row[ID])
  elseif row[WAKE_AT] == NOW then
    remove('ZREM', prefix .. 'ready:' .. row[LANE], queue_member(row[SERIAL], row[ID]))
    ready_change = ready_change - 1
  elseif row[WAKE_AT] then
    remove('ZREM', prefix .. 'parked', row[ID])
  end
end

local function place(row)
  if row[OWNER] then
    add('SADD', prefix .. 'owned:' .. row[OWNER], row[ID])
  elseif row[WAKE_AT] == NOW then
    add('ZADD', prefix .. 'ready:' .. row[LANE], 0 - row[PRIORITY], queue_member(row[SERIAL], row[ID]))
    ready_change = ready_change + 1
  elseif row[WAKE_AT] then
    add('ZADD', prefix .. 'parked', row[WAKE_AT], row[ID])
  end
  local packed = pack(row)
  add('HSET', runs_key, row[ID], packed)
  return packed
end

local function make_ready(row)
  lift(row)
  row[OWNER], row[WAKE_AT] = false, NOW
  place(row)
end

local function make_all_ready(ids)
  load(ids)
  for _, id in ipairs(ids) do make_ready(rows[id]) end
end

local function save()
  flush()
  if ready_change ~= 0 then
    write('HINCRBY', counters_key, 'ready', ready_change)
    ready_change = 0
  end
end

local function unindex(row)
  remove('ZREM', index_key(row[STATUS], row[WORKFLOW]), row[ID])
  if row[STATUS] ~= 'running' then
    if not row[FAMILY] then remove('ZREM', ended_key(row[STATUS], row[WORKFLOW]), row[ID]) end
  elseif row[FAMILY] then
    remove('SREM', prefix .. 'live:' .. row[FAMILY], row[ID])
  end
end

local function index(row)
  add('ZADD', index_key(row[STATUS], row[WORKFLOW]), row[SERIAL], row[ID])
  if row[STATUS] ~= 'running' then
    if not row[FAMILY] then add('ZADD', ended_key(row[STATUS], row[WORKFLOW]), row[ENDED_AT] or '+inf', row[ID]) end
  elseif row[FAMILY] then
    add('SADD', prefix .. 'live:' .. row[FAMILY], row[ID])
  end
end

-- Returns whether the message was kept.
local function deliver(id, data)
  local row = row_of(id)
  if not row or row[STATUS] ~= 'running' then return false end
  write('RPUSH', prefix .. 'mail:' .. id, call('HINCRBY', counters_key, 'mail', 1), data)
  if row[OWNER] then
    call('SADD', prefix .. 'mailed:' .. row[OWNER], id)
  elseif row[WAKE_AT] ~= NOW then
    make_ready(row)
  end
  return true
end
