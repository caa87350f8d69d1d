package etcdstore

import (
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestRisksNameTheirFix(t *testing.T) {
	for _, c := range []struct {
		version string
		voters  int
		history int64
		fix     string
	}{
		{version: "3.4.23", voters: 1},
		{version: "3.4.23", voters: 3},
		{version: "3.6.0", voters: 3, history: 100},
		{version: "3.6.0", voters: 2, fix: "odd number"},
		{version: "3.6.0", voters: 1, history: 50_000, fix: "--auto-compaction-retention"},
		{},
	} {
		risks := facts{status: &pb.StatusResponse{Version: c.version}, voters: c.voters, history: c.history}.risks()
		if c.fix == "" && len(risks) > 0 || c.fix != "" && (len(risks) != 1 || !strings.Contains(risks[0].Fix, c.fix)) {
			t.Errorf("%+v has the risks %+v", c, risks)
		}
	}
}

func TestEachUnreadFactIsUnchecked(t *testing.T) {
	for _, c := range []struct {
		version           string
		voters, unchecked int
	}{
		{version: "3.4.23", voters: 3},
		{version: "3.6.0", unchecked: 1},
		{voters: 3, unchecked: 1},
		{unchecked: 2},
	} {
		if got := (facts{status: &pb.StatusResponse{Version: c.version}, voters: c.voters}).unchecked(); len(got) != c.unchecked {
			t.Errorf("%+v leaves unchecked %+v", c, got)
		}
	}
}
