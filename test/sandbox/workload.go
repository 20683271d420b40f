package sandbox

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Workload returns a Deployment of simulated pods, labelled app=name, in the
// namespace default. They spread over the Nodes that the selector matches.
func Workload(name string, replicas int32, nodeSelector map[string]string) *appsv1.Deployment {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: selector,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels},
				Spec: corev1.PodSpec{
					NodeSelector: nodeSelector,
					Containers:   []corev1.Container{{Name: name, Image: "sandbox.invalid/" + name}},
					TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
						TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule,
						LabelSelector: selector, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
					}},
				},
			},
		},
	}
}

// DeploymentAvailable rereads a Deployment, and returns nil if all its pods are up to date and available.
func (s *Sandbox) DeploymentAvailable(ctx context.Context, deployment *appsv1.Deployment) error {
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(deployment), deployment); err != nil {
		return err
	}
	status, want := deployment.Status, *deployment.Spec.Replicas
	if status.ObservedGeneration != deployment.Generation || status.Replicas != want || status.UpdatedReplicas != want || status.AvailableReplicas != want {
		return fmt.Errorf("the Deployment %s wants %d pods, and has %d: %d updated, %d available",
			deployment.Name, want, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas)
	}
	return nil
}
