package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/restante-mq/restante/internal/connstring"
	"github.com/restante-mq/restante/internal/serverurl"
	"github.com/restante-mq/restante/storage/driver"
)

// defaultTimeout bounds a call whose context has no deadline. go-redis's few
// seconds are too short for a large commit.
const defaultTimeout = 2 * time.Minute

func connect(ctx context.Context, dsn string) (*link, error) {
	u, err := connstring.ReadRedis(dsn)
	if err != nil {
		return nil, fmt.Errorf("%w: the DSN is refused: %w", driver.ErrInvalid, err)
	}
	certificates := serverurl.Certificates{Authority: take(u, "ssl-ca"), Certificate: take(u, "ssl-cert"), Key: take(u, "ssl-key")}
	wanted, err := wantedReplicas(u)
	if err != nil {
		return nil, err
	}
	if u.Query().Has("master_name") {
		s, err := followSentinels(ctx, u, certificates)
		if err != nil {
			return nil, err
		}
		return &link{sentinels: s, close: s.close, wanted: wanted}, nil
	}
	client, err := connectDirectly(ctx, u, certificates)
	if err != nil {
		return nil, err
	}
	return &link{fixed: client, close: client.Close, wanted: wanted}, nil
}

// take removes a parameter that go-redis does not know, and returns its value.
func take(u *url.URL, name string) string {
	query := u.Query()
	value := query.Get(name)
	query.Del(name)
	u.RawQuery = query.Encode()
	return value
}

func wantedReplicas(u *url.URL) (int, error) {
	given := u.Query()["wait_replicas"]
	if given == nil {
		return asReplicated, nil
	}
	wanted, err := strconv.ParseUint(take(u, "wait_replicas"), 10, 16)
	if err != nil || len(given) > 1 {
		return 0, fmt.Errorf("%w: wait_replicas must be one number of replicas, from 0 on", driver.ErrInvalid)
	}
	return int(wanted), nil
}

// connectDirectly asks the server whether it is a node of a cluster.
func connectDirectly(ctx context.Context, u *url.URL, certificates serverurl.Certificates) (goredis.UniversalClient, error) {
	if u.Query().Has("addr") {
		return connectCluster(u, certificates)
	}
	options, err := serverOptions(u, certificates)
	if err != nil {
		return nil, err
	}
	client := goredis.NewClient(options)
	// A server that forbids INFO is taken to stand alone.
	info, err := client.Info(ctx).Result()
	if _, answered := errors.AsType[goredis.Error](err); err != nil && !answered {
		return nil, errors.Join(explain(ctx, err, false), client.Close())
	}
	if strings.Contains(info, "_mode:sentinel") {
		err := fmt.Errorf("%w: %s is a Sentinel, so the DSN must name a primary in master_name", driver.ErrInvalid, options.Addr)
		return nil, errors.Join(err, client.Close())
	}
	if !strings.Contains(info, "cluster_enabled:1") {
		return client, nil
	}
	if err := client.Close(); err != nil {
		return nil, err
	}
	return connectCluster(u, certificates)
}

func serverOptions(u *url.URL, certificates serverurl.Certificates) (*goredis.Options, error) {
	o, err := goredis.ParseURL(u.String())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	o.ContextTimeoutEnabled, o.DisableIdentity, o.DialerRetries = true, true, cmp.Or(o.DialerRetries, 1)
	o.ReadTimeout, o.WriteTimeout = cmp.Or(o.ReadTimeout, defaultTimeout), cmp.Or(o.WriteTimeout, defaultTimeout)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return o, secure(o.TLSConfig, certificates)
}

func connectCluster(u *url.URL, certificates serverurl.Certificates) (goredis.UniversalClient, error) {
	o, err := goredis.ParseClusterURL(u.String())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	o.ContextTimeoutEnabled, o.DisableIdentity, o.DialerRetries = true, true, cmp.Or(o.DialerRetries, 1)
	o.ReadTimeout, o.WriteTimeout = cmp.Or(o.ReadTimeout, defaultTimeout), cmp.Or(o.WriteTimeout, defaultTimeout)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if err := secure(o.TLSConfig, certificates); err != nil {
		return nil, err
	}
	return goredis.NewClusterClient(o), nil
}

func secure(config *tls.Config, certificates serverurl.Certificates) error {
	if err := certificates.Load(config); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return nil
}
