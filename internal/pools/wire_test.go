package pools_test

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

// asIs sends and receives encoded messages, so that a wrong number in the .proto cannot agree with itself.
type asIs struct{}

func (asIs) Name() string                        { return "proto" }
func (asIs) Marshal(message any) ([]byte, error) { return []byte(message.(string)), nil }
func (asIs) Unmarshal(data []byte, message any) error {
	*message.(*string) = string(data)
	return nil
}

func text(field protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), value))
}

func number(field protowire.Number, value int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

func TestTheWireIsTheAutoscalers(t *testing.T) {
	r := newRig(t, "gpu=a100")
	r.Add(tags("lab", "gpu"))
	r.With(func(s *fakecherry.State) { s.Stock = 0 })
	r.start()
	call := func(method, request string) (reply string, err error) {
		err = r.conn.Invoke(t.Context(), "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"+method, request, &reply, grpc.ForceCodec(asIs{}))
		return reply, err
	}
	answers := func(method, request, want string) {
		t.Helper()
		got, err := call(method, request)
		expect.NoError(t, err)
		expect.Equal(t, method, got, want)
	}
	gpu, node := text(1, "gpu"), text(1, "cherryservers://1001")+text(2, "n")+text(3, text(1, "a")+text(2, "b"))+text(4, text(1, "c")+text(2, "d"))
	group := text(1, gpu+number(3, 3)+text(4, "gpu: gpu-2xa100 in LT-Siauliai"))
	answers("NodeGroups", "", group+text(1, text(1, "spare")+number(2, 1)+number(3, 20)+text(4, "spare: gpu-2xa100 in LT-Siauliai")))
	answers("NodeGroupForNode", text(1, node), group)
	answers("GPULabel", "", text(1, "cherryservers.com/gpu"))
	answers("GetAvailableGPUTypes", "", text(1, text(1, "a100")+text(2, "")))
	answers("Refresh", "", "")
	answers("Cleanup", "", "")
	answers("NodeGroupIncreaseSize", number(1, 1)+text(2, "gpu"), "")
	answers("NodeGroupTargetSize", gpu, number(1, 2))

	r.shows("2: 1001 RUNNING, order CREATING OutOfStock/1")
	failure := text(1, "OutOfStock") + text(2, "the region LT-Siauliai has no server of the plan gpu-2xa100") + number(3, 1)
	answers("NodeGroupNodes", gpu, text(1, text(1, "cherryservers://1001")+text(2, number(1, 1)))+
		text(1, text(1, r.instances("gpu")[1].GetId())+text(2, number(1, 2)+text(2, failure))))
	answers("NodeGroupDecreaseTargetSize", number(1, -1)+text(2, "gpu"), "")
	answers("NodeGroupDeleteNodes", text(1, node)+text(2, "gpu"), "")
	answers("NodeGroupNodes", gpu, text(1, text(1, "cherryservers://1001")+text(2, number(1, 3))))

	template, err := r.template("gpu").Marshal()
	expect.NoError(t, err)
	answers("NodeGroupTemplateNodeInfo", gpu, text(1, string(template))+text(2, string(template)))
	for method, want := range map[string]codes.Code{"NodeGroupGetOptions": codes.Unimplemented, "PricingNodePrice": codes.Unimplemented, "PricingPodPrice": codes.Unimplemented, "NodeGroupNodes": codes.NotFound} {
		_, err := call(method, text(1, "absent"))
		expect.Equal(t, method, status.Code(err), want)
	}
}
