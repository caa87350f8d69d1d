package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/test/kit/testserver"
)

// This file has the writes of the floor on each server; see floor.go.

// installFloorTables has Baton make a set of its tables with the prefix floor_.
func installFloorTables(s *scope, database testserver.Database) {
	(&site{url: withParameters(database.URL(), "prefix=floor_")}).ready(s)
}

// columns returns the names, ids and places of claims, and whether any hands on.
func columns(claims []*floorClaim) (names [][]byte, ids []string, places []int64, handsOn bool) {
	for _, c := range claims {
		names, ids, places = append(names, []byte(c.name)), append(ids, c.id), append(places, c.place)
		handsOn = handsOn || c.handsOn
	}
	return names, ids, places, handsOn
}

func postgresFloor(s *scope, database testserver.Database) contender {
	installFloorTables(s, database)
	const (
		add = `INSERT INTO floor_claims (name, id, place, owner, shared, weight, permits, tick, token, held, since, expires)
			SELECT name, id, place, 'host:12345', false, 1, 0, 0, (SELECT nextval('floor_tokens')), true, clock, clock + 15000000
			FROM unnest($1::bytea[], $2::text[], $3::bigint[]) AS c (name, id, place),
				CAST(date_part('epoch', clock_timestamp()) * 1000000 AS bigint) AS clock`
		remove = `DELETE FROM floor_claims WHERE id = ANY ($1)`
		handOn = `WITH gone AS (DELETE FROM floor_claims WHERE id = $1 RETURNING name, place)
			UPDATE floor_claims c SET since = since + 1 FROM gone WHERE c.name = gone.name AND c.place = gone.place + 1
			RETURNING pg_notify('floor', id)`
	)
	return floorPeer(2, time.Millisecond, func(s *scope, dial storeurl.Dialer, handOver func(string)) (floorWriter, floorWriter) {
		// A release that grants nothing need not wait for the disk.
		const plans = "plan_cache_mode=force_generic_plan&enable_seqscan=off&enable_bitmapscan=off"
		durable, hasty := openSQL(s, database, dial, plans), openSQL(s, database, dial, plans, "synchronous_commit=off")
		return func(claims []*floorClaim) error {
				names, ids, places, _ := columns(claims)
				_, err := durable.Exec(add, names, ids, places)
				return err
			}, func(claims []*floorClaim) (err error) {
				if _, ids, _, handsOn := columns(claims); handsOn {
					_, err = durable.Exec(handOn, ids[0])
					handOver(claims[0].name)
				} else {
					_, err = hasty.Exec(remove, ids)
				}
				return err
			}
	})
}

func mysqlFloor(s *scope, database testserver.Database) contender {
	installFloorTables(s, database)
	const clock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
	var batches atomic.Int64
	return floorPeer(1, time.Millisecond, func(s *scope, dial storeurl.Dialer, handOver func(string)) (floorWriter, floorWriter) {
		db := openSQL(s, database, dial, "multiStatements=true", "tx_isolation='READ-COMMITTED'")
		run := func(statements, separator string, claims []*floorClaim, each func(*floorClaim) string) error {
			parts := make([]string, len(claims))
			for i, c := range claims {
				parts[i] = each(c)
			}
			_, err := db.Exec(fmt.Sprintf(statements, strings.Join(parts, separator)))
			return err
		}
		return func(claims []*floorClaim) error {
				return run(fmt.Sprintf(`BEGIN; UPDATE floor_shards SET token = LAST_INSERT_ID(GREATEST(token + 1, %s)) WHERE shard = %d;
					INSERT INTO floor_claims VALUES %%s; COMMIT`, clock, batches.Add(1)%16), ",", claims, func(c *floorClaim) string {
					return fmt.Sprintf("('%s',%d,'%s','host:12345',0,1,0,0,LAST_INSERT_ID(),1,LAST_INSERT_ID(),LAST_INSERT_ID()+15000000,NULL)", c.name, c.place, c.id)
				})
			}, func(claims []*floorClaim) error {
				statements := "DELETE FROM floor_claims WHERE %s"
				if c := claims[0]; c.handsOn {
					defer handOver(c.name)
					statements = fmt.Sprintf("BEGIN; %s; UPDATE floor_claims SET since = since + 1 WHERE name = '%s' AND place = %d; COMMIT", statements, c.name, c.place+1)
				}
				return run(statements, " OR ", claims, func(c *floorClaim) string { return fmt.Sprintf("name='%s' AND place=%d", c.name, c.place) })
			}
	})
}

// A holder on Redis is a key with an expiry. A waiter is three members of a sorted set, as in
// Baton's stored format: its record, its place and its expiry. The keys are the claims' ids.
//
// For a busy name the floor also makes the reads that no hand-over can do without, though it
// ignores what they say. A join reads the holder and the last place. A release reads the holder,
// the last token and the epoch, and every 20 ms asks whether the server has restarted.
var (
	redisFloorAdd = redis.NewScript(`local time = redis.call('TIME')
		local token = time[1] .. time[2]
		redis.call('SET', 'floor-token', token)
		for _, id in ipairs(KEYS) do redis.call('SET', id, token, 'PX', 15000) end
		return token`)
	redisFloorRemove = redis.NewScript(`for _, id in ipairs(KEYS) do redis.call('GET', id) end
		return redis.call('DEL', unpack(KEYS))`)
	redisFloorWait = redis.NewScript(`local time = redis.call('TIME')
		local now = time[1] * 1000 + time[2] / 1000
		redis.call('GET', 'floor-lock')
		redis.call('ZREVRANGEBYLEX', 'floor-queue', '(x', '[w', 'LIMIT', '0', '1')
		local place, expiry = string.format('%015d', now), string.format('%015d', now + 15000)
		for _, id in ipairs(KEYS) do
			redis.call('ZADD', 'floor-queue', '0', 'c' .. id .. ' ' .. expiry .. ' ' .. place .. ' ' .. ARGV[1],
				'0', 'e' .. expiry .. ' ' .. id, '0', 'w' .. place .. ' ' .. id)
		end
		return redis.call('PEXPIRE', 'floor-queue', '15000')`)
	redisFloorHandOn = redis.NewScript(`local time = redis.call('TIME')
		local token = time[1] .. time[2]
		redis.call('MGET', 'floor-lock', 'floor-token')
		if not redis.call('GET', 'floor-epoch') then
			redis.call('INFO', 'replication')
			redis.call('SET', 'floor-epoch', token, 'PX', '20')
		end
		local first = redis.call('ZRANGEBYLEX', 'floor-queue', '[w', '(x', 'LIMIT', '0', '1')[1]
		if first then
			local id = first:sub(18)
			local record = redis.call('ZRANGEBYLEX', 'floor-queue', '[c' .. id, '(d', 'LIMIT', '0', '1')[1]
			redis.call('ZREM', 'floor-queue', record, first, 'e' .. record:sub(29, 44) .. id)
			redis.call('SET', 'floor-lock', id .. ' ' .. token, 'PX', '15000')
		end
		redis.call('SET', 'floor-token', token)
		return redis.call('PUBLISH', ARGV[1], ARGV[2])`)
)

// redisFloor wakes its waiters through the server, as a lock between processes must.
// On SQL even that is left out.
func redisFloor(addr string) contender {
	return floorPeer(2, 0, func(s *scope, dial storeurl.Dialer, handOver func(string)) (floorWriter, floorWriter) {
		client, channel := goRedis(s, addr, dial), rand.Text()
		grants := client.Subscribe(s.ctx, channel)
		s.Cleanup(func() { _ = grants.Close() })
		_, err := grants.Receive(s.ctx)
		s.check(err)
		go func() {
			for {
				message, err := grants.ReceiveMessage(context.Background())
				if err != nil {
					return
				}
				handOver(message.Payload)
			}
		}()
		return func(claims []*floorClaim) error {
				_, ids, _, _ := columns(claims)
				if claims[0].waits {
					return redisFloorWait.Run(context.Background(), client, ids, channel+" host:12345").Err()
				}
				return redisFloorAdd.Run(context.Background(), client, ids).Err()
			}, func(claims []*floorClaim) error {
				_, ids, _, handsOn := columns(claims)
				if handsOn {
					return redisFloorHandOn.Run(context.Background(), client, nil, channel, claims[0].name).Err()
				}
				return redisFloorRemove.Run(context.Background(), client, ids).Err()
			}
	})
}
