-- Offers: steps that wait in a lane for any worker.

local offers_key, offer_data_key = prefix .. 'offers', prefix .. 'offer-data'

local function offer_of(key)
  local packed = call('HGET', offers_key, key)
  return packed and cmsgpack.unpack(packed)
end

local function post_offer(key, run, lane, priority, data)
  if call('HEXISTS', offers_key, key) == 1 then return end
  local serial = write('HINCRBY', counters_key, 'offer', 1)
  call('HSET', offers_key, key, pack({run = run, lane = lane, priority = priority, serial = serial}))
  call('HSET', offer_data_key, key, data)
  call('ZADD', prefix .. 'offered:' .. lane, 0 - priority, queue_member(serial, key))
end

local function dequeue_offer(key, offer)
  write('ZREM', prefix .. 'offered:' .. offer.lane, queue_member(offer.serial, key))
end

local function delete_offer(key, offer)
  write('HDEL', offers_key, key)
  call('HDEL', offer_data_key, key)
  if offer.taker then
    call('SREM', prefix .. 'taken:' .. offer.taker, key)
    call('SREM', prefix .. 'revoked:' .. offer.taker, key)
  else
    dequeue_offer(key, offer)
  end
end

local function return_offer(key, offer)
  deliver(offer.run, call('HGET', offer_data_key, key))
  delete_offer(key, offer)
end

local function take_offer(key, worker)
  local offer = offer_of(key)
  dequeue_offer(key, offer)
  offer.taker = worker
  call('HSET', offers_key, key, pack(offer))
  call('SADD', prefix .. 'taken:' .. worker, key)
end
