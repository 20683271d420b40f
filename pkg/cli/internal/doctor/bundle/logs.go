package bundle

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/api/names"
)

// How much of each log is kept.
const (
	logLines = 10000
	logBytes = 16 << 20
)

// PodLogs reads the logs of the operator's namespace through the API server.
func PodLogs(config *rest.Config) (Logs, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, scheme.Codecs.WithoutConversion()
	c, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, pod, container string, previous bool) ([]byte, error) {
		result := c.Get().Namespace(names.OperatorNamespace).Resource("pods").Name(pod).SubResource("log").
			Param("container", container).Param("previous", strconv.FormatBool(previous)).
			Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).Do(ctx)
		// Raw's own error lacks the API server's message.
		log, _ := result.Raw()
		return log, result.Error()
	}, nil
}
