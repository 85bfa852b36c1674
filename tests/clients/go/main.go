// Runs go-redis against servers on 127.0.0.1: `single PORT`, `sentinel PORT` or `cluster PORT`.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"time"

	"github.com/redis/go-redis/v9"
)

// A loaded machine can outlast the client's own timeouts.
const timeout = 30 * time.Second

var ctx = context.Background()

func main() {
	log.SetFlags(log.Lshortfile)
	address := "127.0.0.1:" + os.Args[2]
	switch os.Args[1] {
	case "single":
		for _, protocol := range []int{2, 3} {
			single(redis.NewClient(&redis.Options{Addr: address, Protocol: protocol, ReadTimeout: timeout}))
		}
	case "sentinel":
		single(redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: "m", SentinelAddrs: []string{address}, ReadTimeout: timeout,
		}))
	case "cluster":
		cluster(redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}, ReadTimeout: timeout}))
	default:
		log.Fatalf("unknown deployment: %s", os.Args[1])
	}
}

func single(client *redis.Client) {
	everywhere(client)
	expect(client.FlushAll(ctx), "OK")
	expect(client.DBSize(ctx), 0)
}

// With dynamic routing, the tips in COMMAND say which nodes get a command and how replies are joined.
func cluster(client *redis.ClusterClient) {
	everywhere(client)
	client.SetCommandInfoResolver(client.NewDynamicResolver())
	keyCounts := func() (total int64, emptyMasters int) {
		counts := make(chan int64, 16)
		check(client.ForEachMaster(ctx, func(_ context.Context, master *redis.Client) error {
			counts <- value(master.DBSize(ctx))
			return nil
		}))
		close(counts)
		for count := range counts {
			total += count
			if count == 0 {
				emptyMasters++
			}
		}
		return total, emptyMasters
	}
	total, emptyMasters := keyCounts()
	same(emptyMasters, 0)
	expect(client.DBSize(ctx), total)
	same(len(value(client.Keys(ctx, "piped:*"))), 50)
	expect(client.MGet(ctx, "piped:1", "missing", "text"), []any{"10", nil, "é"})
	expect(client.FlushAll(ctx), "OK")
	total, _ = keyCounts()
	same(total, 0)
}

func everywhere(client redis.UniversalClient) {
	dataTypes(client)
	streams(client)
	batches(client)
	messages(client)
}

func dataTypes(client redis.UniversalClient) {
	expect(client.SetNX(ctx, "text", "é", time.Hour), true)
	expect(client.Get(ctx, "text"), "é")
	same(errors.Is(client.Get(ctx, "missing").Err(), redis.Nil), true)
	expect(client.HSet(ctx, "hash", "a", 1, "b", 2), 2)
	expect(client.HGetAll(ctx, "hash"), map[string]string{"a": "1", "b": "2"})
	expect(client.HExpire(ctx, "hash", time.Hour, "a", "missing"), []int64{1, -2})
	expect(client.RPush(ctx, "list", "a", "b"), 2)
	expect(client.BLPop(ctx, time.Second, "list"), []string{"list", "a"})
	expect(client.ZAdd(ctx, "scores", redis.Z{Score: 1.5, Member: "a"}), 1)
	expect(client.ZRangeWithScores(ctx, "scores", 0, -1), []redis.Z{{Score: 1.5, Member: "a"}})
	script := redis.NewScript("return redis.call('INCRBY', KEYS[1], ARGV[1])")
	expect[any](script.Run(ctx, client, []string{"count"}, 5), int64(5))
	// These have parsers that refuse what they do not know.
	same(value(client.Command(ctx))["get"].ReadOnly, true)
	same(value(client.ClientInfo(ctx)).LastCmd, "client|info")
	value(client.SlowLogGet(ctx, 1))
}

func streams(client redis.UniversalClient) {
	expect(client.XGroupCreateMkStream(ctx, "stream", "group", "$"), "OK")
	id := value(client.XAdd(ctx, &redis.XAddArgs{Stream: "stream", Values: []string{"a", "1"}}))
	unread := &redis.XReadGroupArgs{Group: "group", Consumer: "worker", Streams: []string{"stream", ">"}}
	same(value(client.XReadGroup(ctx, unread))[0].Messages[0].ID, id)
	same(value(client.XInfoStream(ctx, "stream")).LastGeneratedID, id)
	same(value(client.XInfoStreamFull(ctx, "stream", 10)).Groups[0].PelCount, 1)
	same(value(client.XInfoConsumers(ctx, "stream", "group"))[0].Pending, 1)
	expect(client.XAck(ctx, "stream", "group", id), 1)
}

func batches(client redis.UniversalClient) {
	var last *redis.IntCmd
	_, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
		for index := range 500 {
			last = pipeline.Incr(ctx, fmt.Sprint("piped:", index%50))
		}
		return nil
	})
	check(err)
	expect(last, 10)

	spend := func(meanwhile func()) error {
		return client.Watch(ctx, func(transaction *redis.Tx) error {
			meanwhile()
			_, err := transaction.TxPipelined(ctx, func(pipeline redis.Pipeliner) error {
				return pipeline.DecrBy(ctx, "balance", 3).Err()
			})
			return err
		}, "balance")
	}
	same(errors.Is(spend(func() { client.Set(ctx, "balance", 10, 0) }), redis.TxFailedErr), true)
	check(spend(func() {}))
	expect(client.Get(ctx, "balance"), "7")
}

func messages(client redis.UniversalClient) {
	hear := func(subscription *redis.PubSub, publish func(context.Context, string, any) *redis.IntCmd) {
		_, err := subscription.ReceiveTimeout(ctx, timeout)
		check(err)
		value(publish(ctx, "news", "hello"))
		message, err := subscription.ReceiveMessage(ctx)
		check(err)
		same(message.Payload, "hello")
		check(subscription.Close())
	}
	hear(client.Subscribe(ctx, "news"), client.Publish)
	hear(client.SSubscribe(ctx, "news"), client.SPublish)
}

type command[T any] interface{ Result() (T, error) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func value[T any](sent command[T]) T {
	result, err := sent.Result()
	check(err)
	return result
}

func same[T any](found, wanted T) {
	if !reflect.DeepEqual(found, wanted) {
		log.Panicf("expected %#v, found %#v", wanted, found)
	}
}

func expect[T any](sent command[T], wanted T) {
	same(value(sent), wanted)
}
